"""The commands that talk to a broker, or look into its files."""
