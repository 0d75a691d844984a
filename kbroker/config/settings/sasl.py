"""How clients log in. Each may be given for one listener, after `listener.name.<name>.`."""

from enum import StrEnum

from kbroker.config.setting import Setting
from kbroker.config.value_types import File, Int, ListOf, Long, OrUnset, Password, Text, Users


class Mechanism(StrEnum):
    PLAIN = "PLAIN"
    SCRAM_SHA_256 = "SCRAM-SHA-256"
    SCRAM_SHA_512 = "SCRAM-SHA-512"
    OAUTHBEARER = "OAUTHBEARER"


class SaslSettings:
    """SASL"""

    sasl_enabled_mechanisms = Setting(
        "sasl.enabled.mechanisms",
        ListOf(Text("PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"), skips_blanks=True),
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "The mechanisms of a SASL listener. Without `sasl.oauthbearer.jwks.endpoint.url`, OAUTHBEARER accepts unsigned "
        "tokens, so anyone can log in under any name.",
    )
    sasl_users = Setting(
        "sasl.users",
        Users(),
        "",
        "Users who may log in with PLAIN or SCRAM. If no listener has SASL, this turns on SASL for every listener. "
        "`--user` sets it. kbroker only.",
    )
    sasl_jaas_config = Setting(
        "sasl.jaas.config", Password(), None, 'A JAAS line, in which `user_alice="secret"` makes a user for PLAIN.'
    )
    jaas_file = Setting(
        "java.security.auth.login.config",
        OrUnset(File()),
        None,
        "A JAAS file. Its `KafkaServer` section is used if `sasl.jaas.config` is not set. In Kafka this is a JVM "
        "option; as a setting it is kbroker only.",
    )
    connections_max_reauth_ms = Setting(
        "connections.max.reauth.ms", Long(), 0, "If above 0, a client must log in again this often."
    )
    sasl_server_max_receive_size = Setting(
        "sasl.server.max.receive.size", Int(at_least=1), 512 * 1024, "The largest request before a login."
    )
    connection_failed_authentication_delay_ms = Setting(
        "connection.failed.authentication.delay.ms",
        Int(at_least=0),
        100,
        "How long the broker waits before it answers a failed login.",
    )
    connection_authentication_timeout_ms = Setting(
        "connection.authentication.timeout.ms",
        Int(at_least=1),
        30_000,
        "The time allowed for the TLS handshake and the login. A slower connection is closed. kbroker only.",
    )
