"""A Schema Registry, and the records that use its schemas."""
