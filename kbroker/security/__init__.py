"""Who may do what. Pure: no I/O, clock or randomness."""
