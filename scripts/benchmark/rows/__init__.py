"""Every row, in the order of the report. A module here declares its own in `ROWS`."""

from scripts.benchmark.rows import fetch, produce, start

ROWS = [*produce.ROWS, *fetch.ROWS, *start.ROWS]
