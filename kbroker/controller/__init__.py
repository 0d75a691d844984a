"""Where partitions live and who leads them. Pure: no I/O, clock or randomness."""
