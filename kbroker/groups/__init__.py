"""Groups and their committed offsets, as pure state machines.

`shard` is the way in: it holds the groups of one partition of `__consumer_offsets`. `step` states the contract with
the shell that runs it, and `group` that with each kind of group.
"""
