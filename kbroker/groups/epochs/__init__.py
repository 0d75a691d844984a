"""What consumer groups and streams groups do alike: the broker assigns, and each member converges on its own.

A consumer group deals out partitions and a streams group tasks. Here either is a *unit*. Three epochs follow one
another, and a heartbeat moves each in a step of its own:

1. The group epoch rises when members, what they ask for, or topics change.
2. A new target is computed for every member, and the assignment epoch catches up.
3. The member gives up what is not in its target. Only when it has said so does its epoch catch up, and it is given
   each unit of its target once nobody else holds it.

What is stored changes only in the group's `apply`, and is valid after each step. So a failed write or a crash between
two steps loses nothing: the next heartbeat goes on from there.
"""
