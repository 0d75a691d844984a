"""Groups and their members: where they are, how far behind, and how to move them."""
