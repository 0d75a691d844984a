"""The settings of `kbroker serve`, gathered from its file, variables and flags. Both functions raise ConfigError."""

import os
from collections.abc import Sequence
from pathlib import Path

from kbroker.config import BrokerConfig, Entry
from kbroker.config.environment import ImageEnvironment, own_entries
from kbroker.config.nodes import port_step


def read_image(properties: Path | None, overrides: Sequence[Entry]) -> ImageEnvironment:
    from kbroker.config.kafka_images import read_image_environment

    return read_image_environment(os.environ, properties=properties, overrides=overrides)


def load_config(
    properties: Path | None, image: ImageEnvironment, overrides: Sequence[Entry], port: int | None, data_dir: str | None
) -> BrokerConfig:
    entries = list(image.defaults)
    if properties is not None:
        from kbroker.config.properties import read_properties

        entries += read_properties(properties)
    entries += [*image.entries, *own_entries(os.environ), *overrides]
    if data_dir is not None:
        entries.append(Entry("log.dirs", [data_dir], "--data-dir"))
    config = BrokerConfig(entries)
    if port is not None:
        config = config.with_port(port, "--port")
    if config.cluster_brokers > 1:
        port_step(config)  # which checks every broker's ports
    return config
