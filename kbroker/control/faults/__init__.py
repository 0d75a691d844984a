"""Which faults a test may set."""
