"""Writing, reading, finding and deleting a partition's records."""
