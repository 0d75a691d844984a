"""What is done once for every request, and what a handler is given and may give back."""
