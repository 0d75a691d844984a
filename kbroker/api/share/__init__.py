"""The handlers of share groups: membership, fetching, acknowledging and start offsets."""
