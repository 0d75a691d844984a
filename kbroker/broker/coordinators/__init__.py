"""Runs the state machines of groups, transactions and share groups against their internal topics."""
