"""What every route shares: who may call, checked input, and JSON replies."""
