"""What the commands print: tables, records, progress, errors and the log."""
