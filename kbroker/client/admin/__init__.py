"""Looking at what a cluster holds, and changing it."""
