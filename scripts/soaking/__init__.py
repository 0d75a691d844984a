"""The soak test behind scripts/soak. docs/soak.md says what it runs and checks."""
