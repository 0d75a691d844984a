"""Settings as DescribeConfigs reports them: each with its value, and every place that sets it, the winner first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any

import msgspec

from kbroker.config.broker import BROKER_SETTINGS, BrokerConfig
from kbroker.config.dynamic import dynamic_settings, find_dynamic
from kbroker.config.entry import as_text
from kbroker.config.group import GROUP_SETTINGS, GroupConfig
from kbroker.config.setting import Setting
from kbroker.config.settings.node import Release
from kbroker.config.topic import TOPIC_SETTINGS, TopicConfig

_KAFKA_TYPES = ("UNKNOWN", "BOOLEAN", "STRING", "INT", "SHORT", "LONG", "DOUBLE", "LIST", "CLASS", "PASSWORD")
_HIDDEN = {  # unless a topic or a group sets it, as in Kafka
    "internal.segment.bytes",
    "consumer.assignor.offload.enable",
    "share.assignor.offload.enable",
    "streams.assignor.offload.enable",
    "streams.acceptable.recovery.lag",
    "streams.num.warmup.replicas",
    "streams.task.offset.interval.ms",
}
_NO_EFFECT = "No effect: it is only stored."

# No setting: the commands ask for it by name, to find the Schema Registry. Its value is like `http:8081`.
REGISTRY_ENDPOINT = "kbroker.registry.endpoint"


class ConfigSource(IntEnum):
    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    BROKER_LOGGER = 6
    GROUP = 8


class Synonym(msgspec.Struct, frozen=True):
    name: str
    value: str | None
    source: ConfigSource


class Description(msgspec.Struct, frozen=True):
    name: str
    value: str | None
    source: ConfigSource
    synonyms: Sequence[Synonym] = ()
    kafka_type: str = "UNKNOWN"
    documentation: str | None = None
    is_read_only: bool = False
    is_sensitive: bool = False

    @property
    def type_code(self) -> int:
        return _KAFKA_TYPES.index(self.kafka_type)


def describe_topic_defaults(config: BrokerConfig) -> dict[str, Description]:
    """What every topic inherits. A request about thousands of topics works it out once."""
    return {name: _describe_default(config, row) for name, row in TOPIC_SETTINGS.items() if name not in _HIDDEN}


def describe_topic(defaults: Mapping[str, Description], config: TopicConfig) -> Iterable[Description]:
    described = dict(defaults)
    for name in config.overrides:
        row = TOPIC_SETTINGS[name]
        own = Synonym(name, _text(getattr(config, row.attribute)), ConfigSource.TOPIC)
        synonyms = [own, *defaults[name].synonyms] if name in defaults else [own]
        described[name] = Description(name, own.value, own.source, synonyms, row.value_type.kafka_type, row.help)
    return described.values()


def describe_group(broker_config: BrokerConfig, config: GroupConfig) -> Iterator[Description]:
    for name, row in GROUP_SETTINGS.items():
        if name in _HIDDEN and name not in config.overrides:
            continue
        value = _text(getattr(config, row.attribute))
        synonyms = [Synonym(name, value, ConfigSource.GROUP)] if name in config.overrides else []
        if row.synonyms:
            synonyms += _synonyms(broker_config, row.synonyms[0].name)
        else:
            synonyms.append(Synonym(name, _text(row.default), ConfigSource.DEFAULT))
        yield Description(name, value, _source(synonyms), synonyms, row.value_type.kafka_type, row.help)


def describe_broker(config: BrokerConfig, generated: Mapping[str, object]) -> Iterator[Description]:
    """`generated` holds what the broker chose for itself, such as its id."""
    dynamic = {**config.dynamic_defaults, **config.dynamic_overrides}
    for name, row in BROKER_SETTINGS.items():
        # As in Kafka, a setting in milliseconds is null while one in minutes or hours stands in for it.
        is_stood_in_for = row.synonyms and name not in dynamic and name not in config.entries
        value = generated.get(name, None if is_stood_in_for else getattr(config, row.attribute))
        described = _describe_for_broker(config, name, _text(value))
        is_null = name == "advertised.listeners" and described.source is ConfigSource.DEFAULT
        yield msgspec.structs.replace(described, value=None, synonyms=()) if is_null else described
    with_defaults = (name for name, each in dynamic_settings().items() if each.default is not None)
    for name in dict.fromkeys([*with_defaults, *dynamic]):
        if name not in BROKER_SETTINGS:
            yield _describe_for_broker(config, name, _synonyms(config, name)[0].value)


def describe_cluster_defaults(config: BrokerConfig) -> Iterator[Description]:
    """Only what has been set."""
    for name, text in _cluster_defaults(config).items():
        described = _describe_for_broker(config, name, text)
        synonyms = [Synonym(name, described.value, ConfigSource.DYNAMIC_DEFAULT)]
        yield msgspec.structs.replace(described, source=ConfigSource.DYNAMIC_DEFAULT, synonyms=synonyms)


def _describe_default(config: BrokerConfig, row: Setting[Any]) -> Description:
    synonyms = _synonyms(config, row.synonyms[0].name) if row.synonyms else []
    value = _text(config.topic_defaults[row.attribute])
    return Description(row.name, value, _source(synonyms), synonyms, row.value_type.kafka_type, row.help)


def _describe_for_broker(config: BrokerConfig, name: str, value: str | None) -> Description:
    row = BROKER_SETTINGS.get(name)
    dynamic = find_dynamic(name)
    kafka_type = row.value_type.kafka_type if row else dynamic.kafka_type if dynamic else "UNKNOWN"
    synonyms = _synonyms(config, name)
    if is_sensitive := kafka_type in ("PASSWORD", "UNKNOWN"):  # a plug-in's setting may be a secret
        value, synonyms = None, [msgspec.structs.replace(synonym, value=None) for synonym in synonyms]
    documentation = row.help if row else _NO_EFFECT
    is_read_only = dynamic is None
    return Description(name, value, _source(synonyms), synonyms, kafka_type, documentation, is_read_only, is_sensitive)


def _synonyms(config: BrokerConfig, name: str) -> list[Synonym]:
    family = _family(name)
    names = [row.name for row in family] or [name]
    dynamic = find_dynamic(name)
    layers: dict[ConfigSource, Mapping[str, object]] = {
        ConfigSource.DYNAMIC_BROKER: config.dynamic_overrides,
        ConfigSource.DYNAMIC_DEFAULT: _cluster_defaults(config),
        ConfigSource.STATIC_BROKER: {each: config.entries[each].value for each in names if each in config.entries},
        ConfigSource.DEFAULT: {row.name: row.default for row in family} or {name: dynamic and dynamic.default},
    }
    found = [
        Synonym(each, as_text(layer[each]), source)
        for source, layer in layers.items()
        for each in names
        if layer.get(each) is not None
    ]
    # Kafka starts at the first mention of the name itself. So `retention.ms` from `log.retention.hours` has none.
    first = next((index for index, synonym in enumerate(found) if synonym.name == name), len(found))
    return found[first:]


def _cluster_defaults(config: BrokerConfig) -> Mapping[str, str]:
    """Kafka 4 makes one of its `min.insync.replicas` as it first starts. Here that is only reported, and not stored."""
    row = BrokerConfig.min_insync_replicas
    if config.kafka_release not in (None, Release.KAFKA_4_4):
        return config.dynamic_defaults
    return {row.name: as_text(row.resolve(config.entries)), **config.dynamic_defaults}


def _family(name: str) -> list[Setting[Any]]:
    """The broker settings that say the same thing in other units."""
    row = BROKER_SETTINGS.get(name)
    if row is None:
        return []
    return [row, *(synonym for synonym in row.synonyms if synonym.unit_ms)]


def _source(synonyms: Sequence[Synonym]) -> ConfigSource:
    return synonyms[0].source if synonyms else ConfigSource.DEFAULT


def _text(value: object) -> str | None:
    return None if value is None else as_text(value)
