"""The HTTP API's handlers, by subject."""
