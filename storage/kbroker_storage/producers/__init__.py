"""What a log remembers of its producers, by which it knows a duplicate batch and an open transaction."""
