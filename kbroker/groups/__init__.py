"""Groups and their committed offsets, as pure state machines.

`shard` is the way in: it holds the groups of one partition of `__consumer_offsets`. `step` states the contract with
the shell that runs it, `group` states the contract with each kind of group, and `kinds` lists the kinds.
"""
