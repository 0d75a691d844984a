"""What the console keeps between requests."""
