"""Which brokers there are, what they serve, and where partitions live."""
