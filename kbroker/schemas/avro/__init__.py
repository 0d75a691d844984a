"""Avro schemas and data."""
