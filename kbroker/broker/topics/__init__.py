"""The cluster's topics and partitions."""
