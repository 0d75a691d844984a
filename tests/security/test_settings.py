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
ABSENT_JAAS = {"java.security.auth.login.config": "/absent.conf"}
BY_CERTIFICATE = {"listeners": "SSL://:1", "sasl.users": None, "ssl.client.auth": "required"}
BEARER = {"sasl.enabled.mechanisms": "OAUTHBEARER"}
JWKS = {"sasl.oauthbearer.jwks.endpoint.url": "file:/keys.json"}
HANDLER = "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class"
SIGNED_HANDLER = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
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
        ({"sasl.enabled.mechanisms": "GSSAPI"}, "expected some of PLAIN"),
        ({"listener.name.sasl_ssl.sasl.enabled.mechanisms": ""}, "expected some of PLAIN"),
        ({PLAIN_JAAS: f'{PLAIN} required user_bob="hunter2"'}, "expected ';'"),
        ({PLAIN_JAAS: f'{PLAIN} user_bob="hunter2";'}, "the word required after character 55"),
        ({PLAIN_JAAS: f"{PLAIN} required user_bob=\u201chunter2\u201d;"}, 'plain "quotes"'),
        ({PLAIN_JAAS: f'{PLAIN} required user_bob="${{env:hunter2}}";'}, "is not replaced"),
        ({PLAIN_JAAS: 'com.example.Ldap required password="hunter2";'}, "no Java classes"),
        (ABSENT_JAAS | {"sasl.users": None}, "cannot read /absent.conf"),
        (ABSENT_JAAS | BEARER, "cannot read /absent.conf"),
        ({"listener.name.sasl_ssl.scram-sha-512.sasl.server.callback.handler.class": "a.B"}, "no Java classes"),
        ({"principal.builder.class": "a.B"}, "no Java classes"),
        (BEARER | {"sasl.oauthbearer.jwks.endpoint.url": "keys.json"}, "expected an http:, https: or file: URL"),
        (BEARER | {"sasl.oauthbearer.jwks.endpoint.url": "http://[::1/keys"}, "expected an http:"),
        (BEARER | {HANDLER: SIGNED_HANDLER}, "needs sasl.oauthbearer.jwks.endpoint.url"),
        (BEARER | JWKS | {"sasl.oauthbearer.jwt.validator.class": "a.B"}, "no Java classes"),
        (BEARER | JWKS | {"sasl.oauthbearer.clock.skew.seconds": "1m"}, "a whole number"),
        ({"ssl.local.ca": None}, "has no certificate"),
        (
            {"listeners": "PLAINTEXT://:1", "listener.name.sasl_ssl.ssl.client.auth": "required"},
            "names no listener; use listener.name.plaintext.",
        ),
        ({"ssl.client.auth": "true"}, "required, requested or none"),
        (BY_CERTIFICATE | {"ssl.principal.mapping.rules": r"RULE:^CN=(\p{L}+)/$1/"}, "Java and Python read alike"),
        (BY_CERTIFICATE | {"ssl.principal.mapping.rules": "RULE:([a-z&&[^b]])/$1/"}, "Java and Python read alike"),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_showing_a_secret(settings, reason):
    with pytest.raises(ConfigError, match=reason) as refusal:
        BrokerConfig.from_mapping(SECURED | settings)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (
            BEARER | {"sasl.oauthbearer.expected.audience": "kafka"},
            "audience is ignored: listener SASL_SSL takes unsigned",
        ),
        (BEARER | JWKS | {"sasl.oauthbearer.expected.audience": "kafka"}, "issuer is not checked"),
        (BEARER | JWKS | {"sasl.oauthbearer.allow.unverified.issuer": True}, "names an audience is refused"),
        ({"sasl.oauthbearer.jwks.endpoint.url": "${URL}"}, "no listener uses it"),
        ({"sasl.enabled.mechanisms": "GSSAPI,PLAIN"}, "'GSSAPI' in sasl.enabled.mechanisms is ignored"),
        (ABSENT_JAAS, "the JAAS file is ignored: cannot read /absent.conf"),
        ({"sasl.users": None, "sasl.jaas.config": f"{SCRAM} required;"}, "has no users for PLAIN"),
        ({"ssl.enabled.protocols": "TLSv1.1"}, "TLSv1.2 and TLSv1.3 are served"),
        ({"ssl.principal.mapping.rules": r"RULE:^CN=(\p{L}+)/$1/"}, "no listener uses it"),
        (
            {"listeners": "SASL_PLAINTEXT://:1", "ssl.local.ca": None, "ssl.keystore.location": '"a"'},
            "no listener uses it",
        ),
        (BY_CERTIFICATE | {"ssl.local.ca": None, "ssl.keystore.key": "hunter2"}, "trusts no client's certificate"),
    ],
)
def test_what_lets_nobody_more_in_gets_one_warning(settings, warning):
    [line] = BrokerConfig.from_mapping(SECURED | settings).warnings()
    assert warning in line


def test_kafkas_config_providers_fill_placeholders(tmp_path, monkeypatch):
    monkeypatch.setenv("ANNS", "one")
    (tmp_path / "secrets.properties").write_text("bob=two\r\n")
    (tmp_path / "cy").write_text("three\n")
    monkeypatch.chdir(tmp_path)
    kinds = {"ENV": "EnvVar", "FILE": "File", "DIR": "Directory", "VAULT": "Vault"}
    variables = {"KAFKA_LISTENERS": "SASL_PLAINTEXT://:1", "KAFKA_CONFIG_PROVIDERS": "env, file,dir,vault"}
    for name, kind in kinds.items():
        variables[f"KAFKA_CONFIG_PROVIDERS_{name}_CLASS"] = (
            f"org.apache.kafka.common.config.provider.{kind}ConfigProvider"
        )

    def passwords(options):
        config = from_image(tmp_path, **variables, KAFKA_SASL_JAAS_CONFIG=f"{PLAIN} required {options};")
        return passwords_of(config, "SASL_PLAINTEXT")

    options = 'user_ann="${env:ANNS}" user_bob="${file:secrets.properties:bob}" user_cy="x${dir:.:cy}"'
    assert passwords(options) == {"ann": "one", "bob": "two", "cy": "xthree"}
    assert passwords(f'user_cy="${{dir:{tmp_path.as_posix()}:cy}}"') == {"cy": "three"}
    for placeholder, reason in (
        ("${env:NOT_SET_AT_ALL}", "NOT_SET_AT_ALL is not set"),
        ("${file:secrets.properties:ann}", "has no ann"),
        ("${dir:.:absent}", "cannot read"),
        ("${file:Q:/absent.properties:ann}", "cannot read Q:.absent.properties"),
        ("${vault:a:b}", "no Java classes"),
        ("${unlisted:a}", "is not replaced"),
    ):
        with pytest.raises(ConfigError, match=f"^KAFKA_SASL_JAAS_CONFIG.*{reason}"):
            passwords(f'user_ann="{placeholder}"')


def test_one_listener_takes_signed_tokens_and_another_unsigned_ones():
    unsigned = SIGNED_HANDLER.replace(".OAuthBearerV", ".internals.unsecured.OAuthBearerUnsecuredV")
    handlers = {HANDLER: SIGNED_HANDLER, HANDLER.replace("sasl_ssl", "sasl_plaintext"): unsigned}
    audience = {"listener.name.sasl_ssl.oauthbearer.sasl.oauthbearer.expected.audience": "a,b"}
    listeners = {"listeners": "SASL_SSL://:1,SASL_PLAINTEXT://:2"}
    config = BrokerConfig.from_mapping(SECURED | BEARER | JWKS | handlers | audience | listeners)
    signed, other = (each.mechanisms["OAUTHBEARER"].signed_tokens for each in config.listener_security.values())
    assert (signed.expected_audience, other) == (("a", "b"), None)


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


def test_the_images_password_files_need_exist_only_if_they_are_used(tmp_path):
    absent = {"KAFKA_SSL_KEY_CREDENTIALS": "absent", "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "absent"}
    assert not from_image(tmp_path, **absent).listener_security
    tls = {"KAFKA_ADVERTISED_LISTENERS": "OUT://kafka:1", "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "OUT:SSL"}
    tls |= {"KAFKA_SSL_KEYSTORE_LOCATION": "/kafka.jks", "KAFKA_SSL_KEY_PASSWORD": "hunter2"}
    assert from_image(tmp_path, **absent, **tls).ssl_key_password == "hunter2"
    with pytest.raises(ConfigError, match="KAFKA_SSL_TRUSTSTORE_CREDENTIALS"):
        from_image(tmp_path, **absent, **tls, KAFKA_SSL_CLIENT_AUTH="required")


def test_bitnamis_pem_files_are_found_and_its_clients_need_a_certificate_unless_told_otherwise(tmp_path):
    (certs := tmp_path / "bitnami/kafka/config/certs").mkdir(parents=True)
    for name in ("keystore.key", "keystore.pem", "truststore.pem"):
        (certs / f"kafka.{name}").write_text(name)
    variables = {"KAFKA_CFG_LISTENERS": "SSL://:1", "KAFKA_TLS_TYPE": "PEM"}
    found = from_image(tmp_path, **variables).listener_security["SSL"]
    assert (found.ssl_keystore_key, found.ssl_keystore_certificate_chain) == ("keystore.key", "keystore.pem")
    assert (found.ssl_truststore_location, found.ssl_client_auth) == (certs / "kafka.truststore.pem", "required")
    for variable in ("KAFKA_TLS_CLIENT_AUTH", "KAFKA_TLS_SSL_CLIENT_AUTH", "KAFKA_CFG_SSL_CLIENT_AUTH"):
        assert not from_image(tmp_path, **variables, **{variable: "none"}).is_secured


def test_bitnamis_users_serve_its_sasl_listeners_only(tmp_path):
    users = {"KAFKA_CLIENT_USERS": "alice,bob", "KAFKA_CLIENT_PASSWORDS": "a, b"}
    sasl = {"KAFKA_CFG_LISTENERS": "SASL_PLAINTEXT://:9092"}
    assert passwords_of(from_image(tmp_path, **users, **sasl), "SASL_PLAINTEXT") == {"alice": "a", "bob": "b"}
    assert not from_image(tmp_path, **users).is_secured
    with pytest.raises(ConfigError, match="one for each user"):
        from_image(tmp_path, **sasl, KAFKA_CLIENT_USERS="alice,bob", KAFKA_CLIENT_PASSWORDS="a")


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
