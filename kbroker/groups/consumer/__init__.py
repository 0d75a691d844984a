"""Kafka 4's consumer protocol (KIP-848), in which the broker assigns and each member converges on its own.

A heartbeat takes the three steps that `epochs` describes, in `membership`, `assigning` and `reconciling`.
"""
