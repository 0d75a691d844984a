"""A segment's files: its batches and its indexes."""
