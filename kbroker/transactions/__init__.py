"""Transactions, as a pure state machine.

`transaction` is what the coordinator knows of one transactional id, `transitions` is how requests and time change it,
and `records` is how it is stored.
"""
