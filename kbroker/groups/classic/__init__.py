"""The classic group protocol, in which a member computes the assignment and the broker only passes it on.

A rebalance has two phases. In the first, each member's JoinGroup is parked until all have come; the replies name the
new generation and its leader. In the second, each SyncGroup is parked until the leader's brings the assignment.

    EMPTY -> PREPARING_REBALANCE -> COMPLETING_REBALANCE -> STABLE
      ^        |    ^                        |                |
      +--------+    +------------------------+----------------+

Only EMPTY and STABLE are stored. A restart in between returns to the last of those, and the members, finding their
generation or their id refused, join again. Subscriptions and assignments are passed on as opaque bytes.

`group` holds the state, `rebalance` moves it between phases, and `joining` and `membership` answer the requests that
`commands` brings them.
"""
