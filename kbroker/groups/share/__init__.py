"""Share groups (KIP-932): members that take single records from the same partitions, as from a queue.

Two things happen apart. The group (`commands`, `group`, `membership`, `assignor`) says which partitions each member
should fetch from. Delivery (`window`, `acquisition`, `acknowledgement`) says which records each one holds, and asks
nothing about membership: a member that has left keeps its records until it closes its session or the locks expire.
"""
