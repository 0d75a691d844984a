"""Slows a client down, for a quota or a fault. Nothing here is loaded until one of them calls for it."""
