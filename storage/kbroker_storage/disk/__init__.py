"""Files, descriptors and syncs. All disk access goes through here."""
