"""Retention and compaction: dropping old segments, superseded records and tombstones."""
