"""A node's replicas, and the upkeep of their logs."""
