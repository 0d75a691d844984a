"""Three ways back to a known state: a clear, a reset and a snapshot."""
