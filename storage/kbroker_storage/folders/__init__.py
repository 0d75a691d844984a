"""The data folders, and which partition lives in each."""
