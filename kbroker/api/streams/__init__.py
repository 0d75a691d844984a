"""Streams groups: their heartbeats, the internal topics that those create, and their descriptions."""
