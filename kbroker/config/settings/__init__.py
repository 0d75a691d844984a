"""The table of broker settings: one class of rows for each area, whose docstring heads its part of the reference."""
