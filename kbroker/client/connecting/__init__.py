"""Reaching the right broker, and logging in to it."""
