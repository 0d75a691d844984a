"""Hands share groups their records, and stores what they acknowledge."""
