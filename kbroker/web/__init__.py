"""The console, its JSON API and the metrics.

Only `door` and `history` are loaded at start-up. The rest, and aiohttp with it, waits for the first HTTP connection.
"""
