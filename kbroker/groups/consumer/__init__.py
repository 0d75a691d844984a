"""Kafka 4's consumer protocol (KIP-848), in which the broker assigns and each member converges on its own.

Three epochs follow one another, and a heartbeat moves each in a step of its own:

1. `membership`: the group epoch rises when members, subscriptions or topics change.
2. `assigning`: a new target is computed for every member, and the assignment epoch catches up.
3. `reconciling`: the member gives up what is not in its target. Only when it has said so does its epoch catch up,
   and it is given each partition of its target once nobody else holds it.

What is stored changes only in `ConsumerGroup.apply`, and is valid after each step. So a failed write or a crash
between two steps loses nothing: the next heartbeat goes on from there.
"""
