"""Security settings as people write them, and those that must stop start-up."""

import pytest

from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.config.broker import BROKER_SETTINGS
from kbroker.config.kafka_images import read_image_environment
from kbroker.config.properties import read_properties

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"
PLAIN_JAAS = "listener.name.sasl_ssl.plain.sasl.jaas.config"
SECURED = {"listeners": "SASL_SSL://:1", "sasl.users": "alice:hunter2", "ssl.local.ca": True}
JAAS_FILE = f"""/* Users; see the wiki */
Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required username="zk" password="zk"; }};
KafkaServer {{
  {SCRAM} required;  // no users here
  {PLAIN} required
    username="admin" password="admin-secret"
    user_admin = "a//b;c\\"d"
    user_bob=unquoted;
}};
# Java has no such comments, but people write them
inside.KafkaServer {{ {PLAIN} REQUIRED user_carol='single'; }};
"""


def passwords_of(config, listener):
    return config.listener_security[listener].mechanisms["PLAIN"].passwords


def from_image(root, **variables):
    image = read_image_environment(variables, root)
    return BrokerConfig([*image.defaults, *image.entries])


@pytest.mark.parametrize(
    ("settings", "protocols", "is_secured"),
    [
        ({}, ["PLAINTEXT"], False),
        ({"ssl.local.ca": True}, ["SSL"], False),
        ({"ssl.local.ca": True, "ssl.client.auth": "requested"}, ["SSL"], True),
        (SECURED | {"listeners": "PLAINTEXT://:1,SSL://:2"}, ["SASL_PLAINTEXT", "SASL_SSL"], True),
        (SECURED | {"listeners": "PLAINTEXT://:1,SASL_SSL://:2"}, ["PLAINTEXT", "SASL_SSL"], True),
    ],
)
def test_users_and_a_local_ca_secure_every_listener_unless_one_asks_for_them(settings, protocols, is_secured):
    config = BrokerConfig.from_mapping(settings)
    assert ([each.protocol for each in config.listeners], config.is_secured) == (protocols, is_secured)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sasl.users": None}, "has no users"),
        ({"sasl.users": "hunter2"}, "NAME:PASSWORD"),
        ({"sasl.users": "alice:hunter2,alice:other"}, "no name twice"),
        ({"sasl.enabled.mechanisms": "PLAIN,GSSAPI"}, "expected some of PLAIN"),
        ({"listener.name.sasl_ssl.sasl.enabled.mechanisms": ""}, "expected some of PLAIN"),
        ({PLAIN_JAAS: f'{PLAIN} required user_bob="hunter2"'}, "expected ';'"),
        ({PLAIN_JAAS: f'{PLAIN} user_bob="hunter2";'}, "the word required after character 55"),
        ({PLAIN_JAAS: f"{PLAIN} required user_bob=\u201chunter2\u201d;"}, 'plain "quotes"'),
        ({PLAIN_JAAS: f'{PLAIN} required user_bob="${{env:hunter2}}";'}, "is not replaced"),
        ({PLAIN_JAAS: 'com.example.Ldap required password="hunter2";'}, "no Java classes"),
        ({"java.security.auth.login.config": "/absent.conf"}, "cannot read /absent.conf"),
        ({"listener.name.sasl_ssl.scram-sha-512.sasl.server.callback.handler.class": "a.B"}, "no Java classes"),
        ({"principal.builder.class": "a.B"}, "no Java classes"),
        ({"sasl.enabled.mechanisms": "OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url": "file:/k"}, "only unsigned"),
        ({"ssl.local.ca": None}, "has no certificate"),
        ({"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}, "cannot restrict"),
        ({"ssl.enabled.protocols": "TLSv1.1"}, "TLSv1.2 or TLSv1.3"),
        (
            {"listeners": "PLAINTEXT://:1", "listener.name.sasl_ssl.ssl.client.auth": "required"},
            "names no listener; use listener.name.plaintext.",
        ),
        ({"ssl.client.auth": "true"}, "required, requested or none"),
        ({"ssl.principal.mapping.rules": r"RULE:^CN=(\p{L}+)/$1/"}, "Java and Python read alike"),
        ({"ssl.principal.mapping.rules": "RULE:([a-z&&[^b]])/$1/"}, "Java and Python read alike"),
        (
            {"ssl.local.ca": None, "ssl.keystore.key": "hunter2", "listener.name.sasl_ssl.ssl.client.auth": "required"},
            "set ssl.truststore.location",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_showing_a_secret(settings, reason):
    with pytest.raises(ConfigError, match=reason) as refusal:
        BrokerConfig.from_mapping(SECURED | settings)
    assert "hunter2" not in str(refusal.value)


def test_a_sasl_listener_leaves_the_brokers_client_auth_alone_as_in_kafka_and_says_so():
    config = BrokerConfig.from_mapping(SECURED | {"ssl.client.auth": "required"})
    assert not config.listener_security["SASL_SSL"].asks_for_certificate
    assert "ssl.client.auth has no effect" in config.warnings()[0]


@pytest.mark.parametrize(
    ("name", "user"),
    [
        ("CN=Duke,OU=ServiceUsers,O=Org", "Duke"),
        ("CN=Duke,OU=SME,O=mycp", "duke@sme/$3"),
        ("cn=x,y", "X"),
        ("OU=JavaSoft", "OU=JavaSoft"),
    ],
)
def test_the_first_principal_rule_that_matches_decides(name, user):
    rules = r"""RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/,
        RULE:^CN=(.*?),OU=(.*?),O=.*$/$1@$2\/$3/L,RULE:cn=(?<n>.{1,2}),y/${n}/U, DEFAULT"""
    assert (
        BrokerConfig.from_mapping({"ssl.principal.mapping.rules": rules}).ssl_principal_mapping_rules.user_of(name)
        == user
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_images_jaas_file_gives_each_listener_its_section(tmp_path, encoding, newline):
    (tmp_path / "jaas.conf").write_text(JAAS_FILE, encoding, newline=newline)
    config = from_image(
        tmp_path,
        KAFKA_LISTENERS="INSIDE://:1,OUTSIDE://:2,SASL_HOST://:3",
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="INSIDE:SASL_PLAINTEXT,OUTSIDE:SASL_PLAINTEXT,SASL_HOST:SASL_PLAINTEXT",
        KAFKA_OPTS=f"-Xmx1g -Djava.security.auth.login.config={tmp_path}/jaas.conf",
        KAFKA_LISTENER_NAME_SASL_HOST_PLAIN_SASL_JAAS_CONFIG=f'{PLAIN} required user_dave="line";',
    )
    assert passwords_of(config, "OUTSIDE") == {"admin": 'a//b;c"d', "bob": "unquoted"}
    assert passwords_of(config, "INSIDE") == {"carol": "single"}
    assert passwords_of(config, "SASL_HOST") == {"dave": "line"}


def test_the_images_store_variables_name_files_among_the_secrets(tmp_path):
    (secrets := tmp_path / "etc/kafka/secrets").mkdir(parents=True)
    (secrets / "creds").write_text("hunter2\n")
    variables = {"KAFKA_ADVERTISED_LISTENERS": "SSL://kafka:9093", "KAFKA_SSL_KEYSTORE_FILENAME": "kafka.p12"}
    config = from_image(tmp_path, **variables, KAFKA_SSL_KEYSTORE_CREDENTIALS="creds")
    assert (config.ssl_keystore_location, config.ssl_keystore_password) == (secrets / "kafka.p12", "hunter2")
    with pytest.raises(ConfigError, match="KAFKA_SSL_KEY_CREDENTIALS: expected the name of a text file") as refusal:
        from_image(tmp_path, **variables, KAFKA_SSL_KEY_CREDENTIALS="hunter2")
    assert "hunter2" not in str(refusal.value)


def test_bitnamis_users_serve_its_sasl_listeners_only(tmp_path):
    users = {"KAFKA_CLIENT_USERS": "alice,bob", "KAFKA_CLIENT_PASSWORDS": "a, b"}
    sasl = {"KAFKA_CFG_LISTENERS": "SASL_PLAINTEXT://:9092"}
    assert passwords_of(from_image(tmp_path, **users, **sasl), "SASL_PLAINTEXT") == {"alice": "a", "bob": "b"}
    assert not from_image(tmp_path, **users).is_secured
    with pytest.raises(ConfigError, match="one for each user"):
        from_image(tmp_path, **sasl, KAFKA_CLIENT_USERS="alice")


def test_a_key_pasted_without_backslashes_is_refused_before_its_lines_are_logged_as_unknown_names(tmp_path):
    lines = ["ssl.keystore.key=-----BEGIN PRIVATE KEY-----", "hunter2", "-----END PRIVATE KEY-----"]
    (path := tmp_path / "server.properties").write_text("\n".join(lines))
    with pytest.raises(ConfigError, match=r"line 1: .* with a backslash") as refusal:
        read_properties(path)
    assert "hunter2" not in str(refusal.value)
    path.write_text(" \\\n".join(lines))
    assert [entry.name for entry in read_properties(path)] == ["ssl.keystore.key"]


def test_what_describe_configs_hides_is_hidden_in_messages_and_reports_too():
    names = [name for name, row in BROKER_SETTINGS.items() if row.value_type.kafka_type == "PASSWORD"]
    assert {Entry(name, "hunter2").shown_value for name in names} == {"[hidden]"}


def test_security_for_a_listener_that_is_not_there_is_ignored_as_in_kafka_with_a_warning():
    settings = SECURED | {
        "listeners": "SASL_SSL://:1,CONTROLLER://:2",
        "controller.listener.names": "CONTROLLER",
        **{f"listener.name.{name}.ssl.client.auth": "none" for name in ("sasl.ssl", "controller", "SASL_SSL")},
    }
    [warning] = BrokerConfig.from_mapping(settings).warnings()
    assert warning == "listener.name.SASL_SSL.ssl.client.auth names no listener; use listener.name.sasl_ssl."
