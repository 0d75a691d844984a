"""Which topics exist. Pure: no I/O, clock or randomness."""
