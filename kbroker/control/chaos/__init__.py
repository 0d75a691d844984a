"""Seeded trouble for a test: faults in answer to requests, and on a cluster, crashes and restarts of its nodes."""
