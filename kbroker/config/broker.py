"""The settings of one broker. A `BrokerConfig` that exists has passed every check.

Only a running broker's own copy ever changes, through `set_dynamic`. So read a dynamic setting each time it is needed.
"""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kbroker.config import listeners
from kbroker.config.entry import ConfigError, Entry
from kbroker.config.listeners import Listener, SecurityProtocol
from kbroker.config.setting import Setting, table_of
from kbroker.config.settings.cleanup import CleanupSettings
from kbroker.config.settings.cluster import ClusterSettings
from kbroker.config.settings.groups import BOUNDS, GroupSettings
from kbroker.config.settings.limits import LimitSettings
from kbroker.config.settings.log import RecordSettings, SegmentSettings
from kbroker.config.settings.network import NetworkSettings
from kbroker.config.settings.node import NodeSettings
from kbroker.config.settings.oauth import OAuthSettings
from kbroker.config.settings.quotas import QuotaSettings
from kbroker.config.settings.sasl import SaslSettings
from kbroker.config.settings.security import SecuritySettings
from kbroker.config.settings.share import ShareSettings
from kbroker.config.settings.streams import StreamsSettings
from kbroker.config.settings.tiered_storage import TieredStorageSettings
from kbroker.config.settings.tls import TlsSettings
from kbroker.config.settings.topics import TopicsSettings
from kbroker.config.settings.transactions import TransactionSettings
from kbroker.config.settings.zookeeper import ZooKeeperSettings
from kbroker.config.topic import TOPIC_SETTINGS
from kbroker.config.unknown_names import warn_of_unknown

if TYPE_CHECKING:
    from kbroker.config.listener_security import ListenerSecurity


class BrokerConfig(
    NodeSettings,
    NetworkSettings,
    LimitSettings,
    QuotaSettings,
    SaslSettings,
    OAuthSettings,
    TlsSettings,
    SecuritySettings,
    TopicsSettings,
    ClusterSettings,
    RecordSettings,
    SegmentSettings,
    CleanupSettings,
    GroupSettings,
    ShareSettings,
    StreamsSettings,
    TransactionSettings,
    TieredStorageSettings,
    ZooKeeperSettings,
):
    """Every broker setting as an attribute, with its synonyms resolved."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        """Of two entries for one name, the later wins. Raises ConfigError."""
        self.entries: Mapping[str, Entry] = {entry.name: entry for entry in entries}
        """What was given, with its origin, whether or not the table knows the name."""
        if "config.providers" in self.entries:
            from kbroker.config.providers import fill_placeholders

            self.entries = fill_placeholders(self.entries)
        self.dynamic_defaults: Mapping[str, str] = {}
        self.dynamic_overrides: Mapping[str, str] = {}
        self.readvertised: Mapping[str, Listener] = {}
        """By name, once `advertised.listeners` has been changed at run time."""
        self._unreadable = _unreadable_security(self.entries)
        readable = {name: entry for name, entry in self.entries.items() if name not in self._unreadable}
        given = [row for row in BROKER_SETTINGS.values() if not row.names.isdisjoint(readable)]
        vars(self).update(_defaults(), **{row.attribute: row.resolve(readable) for row in given})
        self.log_dirs = self._absolute_log_dirs()
        self.listeners = self._served_listeners()
        self.listener_security = self._listener_security()
        """By name, for the listeners that are not PLAINTEXT."""
        self._check_node_id()
        if self.cluster_brokers > 1:
            self._use_cluster_defaults()
        self._check_order(BrokerConfig.group_min_session_timeout_ms, BrokerConfig.group_max_session_timeout_ms)
        for row, (lower, upper) in BOUNDS.items():
            self._check_order(row, upper)
            if lower is None:
                continue
            # A file for Kafka may raise a bound past our default, which is quicker than Kafka's.
            if row.name not in self.entries:
                setattr(self, row.attribute, max(getattr(self, row.attribute), getattr(self, lower.attribute)))
            self._check_order(lower, row)
        self._check_order(
            BrokerConfig.log_cleaner_min_compaction_lag_ms, BrokerConfig.log_cleaner_max_compaction_lag_ms
        )

    @classmethod
    def from_mapping(cls, values: Mapping[str, object]) -> Self:
        """Values may be text, numbers, booleans, paths or lists. None leaves a setting unset."""
        return cls(Entry(name, value) for name, value in values.items() if value is not None)

    def with_entries(self, *entries: Entry) -> Self:
        return type(self)([*self.entries.values(), *entries])

    def with_port(self, port: int, origin: str = "") -> Self:
        """These settings, with the first listener on another port."""
        first = self.listeners[0]
        return self.with_entries(
            Entry("listeners", listeners.move_port(self.bound_endpoints, first, port), origin),
            Entry("advertised.listeners", listeners.move_port(self.advertised_endpoints, first, port), origin),
        )

    def set_dynamic(self, *, defaults: Mapping[str, str], overrides: Mapping[str, str]) -> None:
        """Lays the cluster's run-time values over the entries, and this broker's over those. They have been checked."""
        touched = {*self.dynamic_defaults, *self.dynamic_overrides, *defaults, *overrides}
        self.dynamic_defaults, self.dynamic_overrides = defaults, overrides
        entries = {**self.entries, **{name: Entry(name, text) for name, text in {**defaults, **overrides}.items()}}
        for name in touched & BROKER_SETTINGS.keys():
            setattr(self, BROKER_SETTINGS[name].attribute, BROKER_SETTINGS[name].resolve(entries))
        vars(self).pop("topic_defaults", None)
        if "advertised.listeners" in touched:
            served = [each for each in self.bound_endpoints if each.name in [it.name for it in self.listeners]]
            paired = listeners.pair_up(served, self.advertised_endpoints, self.listener_security_protocol_map)
            self.readvertised = {listener.name: listener for listener in paired}

    @cached_property
    def topic_defaults(self) -> Mapping[str, Any]:
        """The attributes of a topic that overrides nothing."""
        return {
            row.attribute: getattr(self, row.synonyms[0].attribute) if row.synonyms else row.resolve({})
            for row in TOPIC_SETTINGS.values()
        }

    @property
    def is_secured(self) -> bool:
        """Whether it matters who a client is: SASL, client certificates or ACLs are on."""
        secured = self.listener_security.values()
        return bool(self.authorizer_class_name) or any(each.mechanisms or each.asks_for_certificate for each in secured)

    def warnings(self) -> list[str]:
        """What a person should hear about settings that do not stop start-up."""
        warnings = warn_of_unknown(self.entries.values(), BROKER_SETTINGS)
        warnings += [f"{error}; it is ignored, since no listener uses it" for error in self._unreadable.values()]
        if self.listener_security:
            warnings += dict.fromkeys(line for each in self.listener_security.values() for line in each.warnings)
            warnings += self._stray_security(self.listeners)
        is_asked = any(each.asks_for_certificate for each in self.listener_security.values())
        if self.ssl_client_auth.lower() != "none" and not is_asked:
            message = "ssl.client.auth has no effect: for a SASL_SSL listener, prefix it"
            warnings.append(self._entry(BrokerConfig.ssl_client_auth).locate(f"{message} with listener.name.<name>."))
        if not self.authorizer_class_name and (self.super_users or "allow.everyone.if.no.acl.found" in self.entries):
            warnings.append("ACLs are off, and every client may do everything: authorizer.class.name is not set")
        return warnings

    def _entry(self, row: Setting[Any]) -> Entry:
        return row.entry_in(self.entries) or Entry(row.name, row.default)

    def _absolute_log_dirs(self) -> tuple[Path, ...]:
        # Fixed now, because a program that embeds the broker may change its working folder.
        folders = tuple(folder.absolute() for folder in self.log_dirs)
        if len(set(folders)) < len(folders):
            raise self._entry(BrokerConfig.log_dirs).invalid("name each folder once")
        return folders

    def _served_listeners(self) -> tuple[Listener, ...]:
        controllers = {name.upper() for name in self.controller_listener_names}
        served = [endpoint for endpoint in self.bound_endpoints if endpoint.name not in controllers]
        advertised = [endpoint for endpoint in self.advertised_endpoints if endpoint.name not in controllers]
        listeners.check_served(self._entry(BrokerConfig.bound_endpoints), served, self.listener_security_protocol_map)
        listeners.check_advertised(self._entry(BrokerConfig.advertised_endpoints), advertised, served)
        paired = listeners.pair_up(served, advertised, self.listener_security_protocol_map)
        secured = listeners.secure(paired, sasl=bool(self.sasl_users), tls=self.ssl_local_ca)
        # A listener that is secured this way keeps its name, and people take its new protocol for that.
        if list(secured) != paired and (strays := self._stray_security(secured)):
            raise ConfigError(strays[0])
        return secured

    def _stray_security(self, served: Iterable[Listener]) -> list[str]:
        """A line for each SASL or TLS setting under a prefix that no listener has."""
        names = [endpoint.name for endpoint in self.bound_endpoints]
        prefixes = (*map(listeners.prefix_of, names), *map(listeners.dotted_prefix_of, names))
        advice = " or ".join(listeners.prefix_of(listener.name) for listener in served)
        return [
            entry.locate(f"{name} names no listener; use {advice}")
            for name, entry in self.entries.items()
            if name.startswith("listener.name.")
            and not name.startswith(prefixes)
            and (".ssl." in name or ".sasl." in name)
        ]

    def _listener_security(self) -> "Mapping[str, ListenerSecurity]":
        secured = [each for each in self.listeners if each.protocol is not SecurityProtocol.PLAINTEXT]
        if not secured:
            return {}
        from kbroker.config.listener_security import ListenerSecurity

        return {listener.name: ListenerSecurity(self.entries, listener) for listener in secured}

    def _use_cluster_defaults(self) -> None:
        count, rows = self.cluster_brokers, BrokerConfig
        defaults = {
            rows.default_replication_factor: min(count, 3),
            # So that every node coordinates some groups and transactions.
            rows.offsets_topic_num_partitions: count,
            rows.transaction_state_log_num_partitions: count,
            rows.share_coordinator_state_topic_num_partitions: count,
            rows.transaction_state_log_min_isr: min(count - 1, 2),
            rows.share_coordinator_state_topic_min_isr: min(count - 1, 2),
        }
        vars(self).update({row.attribute: value for row, value in defaults.items() if row.name not in self.entries})

    def _check_node_id(self) -> None:
        if self.broker_id not in (None, -1, self.node_id):
            reason = f"node.id is {self.node_id}, and both name the same id; set only one of them"
            raise self._entry(BrokerConfig.broker_id).invalid(reason)

    def _check_order(self, lower: Setting[int], upper: Setting[int]) -> None:
        low, high = getattr(self, lower.attribute), getattr(self, upper.attribute)
        if low <= high:
            return
        if lower.name in self.entries:
            raise self._entry(lower).invalid(f"expected at most {upper.name}, which is {high}")
        raise self._entry(upper).invalid(f"expected at least {lower.name}, which is {low}")


@cache
def _defaults() -> Mapping[str, Any]:
    """By attribute. Kept, since a test suite starts a broker for each test."""
    return {row.attribute: row.resolve({}) for row in BROKER_SETTINGS.values()}


def _unreadable_security(entries: Mapping[str, Entry]) -> dict[str, ConfigError]:
    """These do not stop start-up here. A listener that uses one reads it again, and refuses it."""
    errors = {}
    for name, row in _READ_BY_LISTENERS.items():
        try:
            if name in entries:
                row.parse(entries[name])
        except ConfigError as error:
            errors[name] = error
    return errors


BROKER_SETTINGS: Mapping[str, Setting[Any]] = table_of(BrokerConfig)
_READ_BY_LISTENERS = {
    row.name: row
    for row in (
        *table_of(OAuthSettings).values(),
        *table_of(TlsSettings).values(),
        SaslSettings.sasl_enabled_mechanisms,
        SaslSettings.jaas_file,
    )
    if row is not TlsSettings.ssl_local_ca
}
