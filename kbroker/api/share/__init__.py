"""How share groups are served. Nothing here is imported until a client asks; the handlers are declared beside it."""
