"""Sockets: listeners, and the frames and reply order of each connection."""
