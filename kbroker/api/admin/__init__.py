"""Creating, changing and deleting topics, settings and quotas."""
