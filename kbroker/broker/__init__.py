"""The shell: runs the pure state machines against the logs and the clock."""
