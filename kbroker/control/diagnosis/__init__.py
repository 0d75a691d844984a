"""What happened and why, in words: the timeline, the hints and the log."""
