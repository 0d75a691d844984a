"""One partition's log: appending, reading, rolling and syncing."""
