"""Checks a partition's files at start-up, and makes a whole log of them."""
