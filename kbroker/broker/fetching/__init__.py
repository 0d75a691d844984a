"""What a node keeps and does for the consumers that read from it."""
