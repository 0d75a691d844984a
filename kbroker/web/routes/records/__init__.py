"""A topic's records: reading pages of them, reading one whole, and writing one."""
