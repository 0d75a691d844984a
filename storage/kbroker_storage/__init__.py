"""Partition logs on disk, in Kafka's formats. Synchronous; it knows batches, not requests. Not a public API."""
