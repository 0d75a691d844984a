"""Settings: one table of them, and the checked values of a broker and of a topic."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry
from kbroker.config.listeners import Listener
from kbroker.config.topic import TopicConfig

__all__ = ["BrokerConfig", "ConfigError", "Entry", "Listener", "TopicConfig"]
