"""The commands that change who may do what, and settings."""
