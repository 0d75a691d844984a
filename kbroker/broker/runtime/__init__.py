"""Timers, background jobs and worker threads."""
