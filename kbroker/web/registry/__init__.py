"""The Schema Registry's HTTP API, as Confluent's clients expect it."""
