"""The dispatcher, and one module of handlers for each family of requests."""
