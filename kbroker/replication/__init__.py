"""What a leader concludes from its followers' progress. Pure: no I/O, clock or randomness."""
