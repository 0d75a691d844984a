"""The Schema Registry on a running broker, and the records that it encodes."""
