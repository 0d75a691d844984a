"""JSON Schema documents and data."""
