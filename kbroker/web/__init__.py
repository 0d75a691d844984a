"""The console, its JSON API and the metrics, and the Schema Registry's API.

Only `port`, `history` and `options` are loaded at start-up.
The rest, and aiohttp with it, waits for the first HTTP connection.
"""
