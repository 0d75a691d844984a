"""A topic's partitions, replicas and records, and how people write and search for records."""
