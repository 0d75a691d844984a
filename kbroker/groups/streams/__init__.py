"""Kafka Streams' own protocol (KIP-1071), in which the broker assigns tasks and makes the internal topics.

The first member sends the application's `topology`. Its `layout` over today's topics says how many `tasks` there are,
or why the group is not ready. A heartbeat takes the three steps that `epochs` describes, in `membership`, `assignor`
and `reconciling`, and is then answered from `replies`.
"""
