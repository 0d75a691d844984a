"""A Kafka-compatible broker for development and tests.

The public surface is the `kbroker` command with its settings, and what the docs name. Every other module is internal.
"""

__version__ = "0.1.0"
