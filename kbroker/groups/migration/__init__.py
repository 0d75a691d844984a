"""Classic and consumer members in one live group, under `group.consumer.migration.policy`.

A mixed group is a consumer group. `upgrade` makes one of a classic group when a consumer member joins it, and
`downgrade` turns it back when the last has gone. Each is one batch of records, so a crash leaves one kind or the other.
In between, `joining` and `classic_members` answer the classic requests from the consumer group's state: a member's
epoch is its generation, and nobody is the leader.

This package knows both kinds, and neither knows it. `rules` are the consumer group's rules with the bridge added.
"""
