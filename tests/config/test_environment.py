import os
import re
from pathlib import Path

import pytest

from kbroker.config import BrokerConfig, ConfigError, Entry, Listener
from kbroker.config.environment import own_entries
from kbroker.config.kafka_images import read_image_environment


@pytest.fixture
def config_of(tmp_path):
    def read(**variables):
        image = read_image_environment(variables, tmp_path)
        return BrokerConfig([*image.defaults, *image.entries])

    return read


def topics_of(text, **variables):
    topics = read_image_environment({"KAFKA_CREATE_TOPICS": text, **variables}).topics
    return [(topic.name, topic.partition_count, topic.configs.get("cleanup.policy")) for topic in topics]


def test_underscores_stand_for_dots_underscores_and_dashes():
    [entry] = own_entries({"KBROKER_LISTENER_NAME_A__B___C_X": "1", "KAFKA_NODE_ID": "2", "PATH": "/bin"})
    assert (entry.name, entry.origin) == ("listener.name.a_b-c.x", "KBROKER_LISTENER_NAME_A__B___C_X")


def test_bitnami_keeps_the_underscore_of_a_protocol(config_of):
    config = config_of(KAFKA_CFG_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH="none")
    assert "listener.name.sasl_ssl.ssl.client.auth" in config.entries


@pytest.mark.parametrize("typed", ["3", " 3 ", "3\r", '"3"', "'3'", '" 3"\n'])
def test_a_value_means_the_same_however_it_was_typed(config_of, typed):
    assert config_of(KAFKA_NUM_PARTITIONS=typed).num_partitions == 3
    assert BrokerConfig(own_entries({"KBROKER_NUM_PARTITIONS": typed})).num_partitions == 3


def test_an_empty_kafka_variable_is_unset(config_of):
    config = config_of(KAFKA_NUM_PARTITIONS="", KAFKA_LISTENERS='""')
    assert (config.num_partitions, config.listeners) == (1, (Listener("PLAINTEXT", "", 9092),))


@pytest.mark.parametrize("service", ["KAFKA", "KAFKA_UI", "KBROKER"])
def test_what_kubernetes_says_of_a_service_is_not_a_setting(config_of, service):
    suffixes = {
        "PORT": "tcp://10.0.0.1:9092",
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT_CLIENT": "9092",
        "PORT_9092_TCP": "tcp://10.0.0.1:9092",
        "PORT_9092_TCP_ADDR": "10.0.0.1",
    }
    variables = {f"{service}_{suffix}": value for suffix, value in suffixes.items()}
    assert own_entries(variables) == []
    assert config_of(**variables).entries == config_of().entries


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://[::1]:29092"}, ("", 29092, "::1", 29092)),
        ({"KAFKA_CFG_ADVERTISED_LISTENERS": "PLAINTEXT://kafka:29092"}, ("", 9092, "kafka", 29092)),
        ({"KAFKA_LISTENERS": "PLAINTEXT://:1", "KAFKA_CFG_LISTENERS": "PLAINTEXT://:2"}, ("", 2, None, None)),
        ({"KAFKA_ADVERTISED_HOST_NAME": "kafka", "KAFKA_PORT": "9094"}, ("", 9094, "kafka", None)),
        ({"KAFKA_ADVERTISED_PORT": "29092", "KAFKA_HOST_NAME": "kafka"}, ("kafka", 9092, None, 29092)),
        ({"KAFKA_ADVERTISED_HOST_NAME": "old", "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://new:1"}, ("", 1, "new", 1)),
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://_{HOSTNAME_COMMAND}:9094"}, ("", 9094, None, 9094)),
        ({"KAFKA_CFG_ADVERTISED_LISTENERS": "PLAINTEXT://h:_{PORT_COMMAND}"}, ("", 9092, "h", None)),
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://h:9092,"}, ("", 9092, "h", 9092)),
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://h:1", "KAFKA_ADVERTISED_PORT": "unused"}, ("", 1, "h", 1)),
        ({"KAFKA_CFG_LISTENERS": ",PLAINTEXT://:1, ,CONTROLLER://:2"}, ("", 1, None, None)),
        ({"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:PLAINTEXT, ,PLAINTEXT:PLAINTEXT"}, ("", 9092, None, None)),
    ],
)
def test_each_way_of_naming_a_listener(config_of, variables, expected):
    config = config_of(**variables)
    assert config.listeners == (Listener("PLAINTEXT", *expected),)
    assert config.warnings() == []


@pytest.mark.parametrize(
    ("variable", "value", "others", "reason"),
    [
        ("KAFKA_LISTENERS", "INSIDE://:9092", {}, "add INSIDE:PLAINTEXT"),
        ("KAFKA_CFG_LISTENERS", "SASL_SSL://:9092", {}, "asks for SASL_SSL"),
        ("KAFKA_ADVERTISED_LISTENERS", "SSL://kafka:9092", {}, "asks for SSL"),
        ("KAFKA_ADVERTISED_LISTENERS", "kafka:9092", {}, "NAME://host:port"),
        ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://0.0.0.0:9092", {}, "cannot connect to 0.0.0.0"),
        ("KAFKA_ADVERTISED_LISTENERS", "OUT://a:1", {"KAFKA_LISTENERS": "PLAINTEXT://:1"}, "not among the listeners"),
        ("KAFKA_ADVERTISED_HOST_NAME", "kafka:9092/", {}, "NAME://host:port"),
        ("KAFKA_ADVERTISED_PORT", "ninety", {}, "0 to 65535"),
        ("KAFKA_CFG_NUM_PARTITIONS", "0", {}, "from 1"),
        ("KAFKA_CLIENT_PASSWORDS_FILE", "/absent", {}, "cannot read /absent"),
    ],
)
def test_an_error_names_its_variable(config_of, variable, value, others, reason):
    with pytest.raises(ConfigError, match=f"^{variable}.*{reason}"):
        config_of(**{variable: value}, **others)


@pytest.mark.parametrize(
    ("variable", "value", "others", "reason"),
    [
        ("KAFKA_LOG4J_ROOT_LOGLEVEL", "LOUD", {}, "WARN or ERROR"),
        ("KAFKA_CREATE_TOPICS", "a:many:1", {}, "NAME:PARTITIONS:REPLICAS"),
        ("KAFKA_CREATE_TOPICS", "a:1:1 b:1:1", {}, "NAME:PARTITIONS:REPLICAS"),
        ("KAFKA_CREATE_TOPICS", "a:1:1:compact;b:1:1", {}, "NAME:PARTITIONS:REPLICAS"),
        ("KAFKA_CREATE_TOPICS", "a:1:1 --unheard-of", {}, "NAME:PARTITIONS:REPLICAS"),
        ("KAFKA_SUPER_USERS", "User:a,User:b", {}, "semicolons"),
        ("KAFKA_BROKER_ID", "1", {"KAFKA_CFG_NODE_ID": "0"}, "node.id is 0"),
        ("KAFKA_NODE_ID_COMMAND", "echo 1", {}, "runs no shell commands"),
        ("KAFKA_CLIENT_USERS_FILE", "/absent", {"KAFKA_CLIENT_USERS": "a"}, "cannot read /absent"),
    ],
)
def test_what_the_images_start_with_in_spite_of_it_warns(tmp_path, variable, value, others, reason):
    image = read_image_environment({variable: value, **others}, tmp_path)
    [warning] = image.warnings
    assert re.search(f"^{variable}.*{reason}", warning)
    assert (image.topics, BrokerConfig([*image.defaults, *image.entries]).super_users) == ([], ())


@pytest.mark.parametrize(
    ("variables", "attribute", "expected"),
    [
        ({"KAFKA_LOG_DIRS": "/a,,/b,"}, "log_dirs", (Path("/a"), Path("/b"))),
        ({"KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN,"}, "sasl_enabled_mechanisms", ("PLAIN",)),
        ({"KAFKA_ZOOKEEPER_CONNECT": "a:1,,b:2,/c"}, "zookeeper_connect", "a:1,b:2/c"),
        ({"KAFKA_LOG_RETENTION_HOURS": "-5"}, "log_retention_ms", -1),
        (
            {"KAFKA_GROUP_CONSUMER_ASSIGNORS": "org.apache.kafka.coordinator.group.assignor.RangeAssignor"},
            "group_consumer_assignors",
            ("range",),
        ),
        (
            {"KAFKA_SASL_JAAS_CONFIG": 'a required \\\n  b="c" \\ d="e\\f";'},
            "sasl_jaas_config",
            'a required b="c" d="e\\f";',
        ),
    ],
)
def test_a_value_means_what_it_did_to_the_kafka_that_it_was_written_for(config_of, variables, attribute, expected):
    assert getattr(config_of(**variables), attribute) == expected


def test_wurstmeisters_named_pairs_of_host_and_port_are_two_listeners(config_of):
    config = config_of(
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
        KAFKA_PROTOCOL_NAME="INSIDE",
        KAFKA_ADVERTISED_PROTOCOL_NAME="OUTSIDE",
        KAFKA_ADVERTISED_HOST_NAME="host",
        KAFKA_ADVERTISED_PORT="9094",
    )
    assert config.listeners == (Listener("OUTSIDE", "", 9094, "host", 9094), Listener("INSIDE", "", 9092))


def test_a_node_that_is_only_a_controller_serves_that_port(config_of):
    variables = {
        "KAFKA_PROCESS_ROLES": "controller",
        "KAFKA_CONTROLLER_LISTENER_NAMES": "C",
        "KAFKA_LISTENERS": "C://:1",
    }
    assert config_of(**variables).listeners == (Listener("C", "", 1),)
    with pytest.raises(ConfigError, match="asks for SSL"):
        config_of(**variables, KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="C:SSL")
    login = {"KAFKA_CONTROLLER_USER": "c", "KAFKA_CONTROLLER_PASSWORD": "p", "KAFKA_CLIENT_USERS": "other"}
    config = config_of(**variables, **login, KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="C:SASL_PLAINTEXT")
    assert config.listener_security["C"].mechanisms["PLAIN"].passwords == {"c": "p"}


def test_bitnamis_logins_come_from_its_defaults_its_files_and_its_variables_for_brokers(config_of, tmp_path):
    def logins(**variables):
        config = config_of(
            KAFKA_CFG_LISTENERS="CLIENT://:1,INTERNAL://:2",
            KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP="CLIENT:SASL_PLAINTEXT,INTERNAL:SASL_PLAINTEXT",
            **variables,
        )
        return [each.mechanisms["PLAIN"].passwords for each in config.listener_security.values()]

    (secret := tmp_path / "secret").write_text("sesame\r\n")
    assert logins() == [{"user": "bitnami"}] * 2
    assert logins(
        KAFKA_CLIENT_PASSWORDS_FILE=str(secret), KAFKA_INTER_BROKER_USER="peer", KAFKA_INTER_BROKER_PASSWORD="p"
    ) == [{"user": "sesame"}, {"user": "sesame", "peer": "p"}]


def test_bitnamis_default_password_is_not_added_to_other_logins(tmp_path):
    for others in (
        {"KBROKER_SASL_USERS": "ann:secret", "KAFKA_INTER_BROKER_USER": "peer", "KAFKA_INTER_BROKER_PASSWORD": "p"},
        {"KAFKA_OPTS": "-Djava.security.auth.login.config=/jaas.conf", "KAFKA_CLIENT_USERS": "ann"},
    ):
        variables = {
            "KAFKA_CFG_LISTENERS": "INTERNAL://:1",
            "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP": "INTERNAL:SASL_PLAINTEXT",
        }
        entries = read_image_environment(variables | others, tmp_path).entries
        assert [entry for entry in entries if entry.name.endswith("sasl.users")] == []


@pytest.mark.parametrize(
    ("variables", "overrides"),
    [
        ({"KAFKA_CFG_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512"}, {}),
        ({"KAFKA_CFG_LISTENER_NAME_INTERNAL_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512"}, {}),
        ({"KBROKER_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512"}, {}),
        ({}, {"sasl.enabled.mechanisms": "SCRAM-SHA-512"}),
        ({}, {"listeners": "PLAINTEXT://:1", "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT"}),
        ({"KAFKA_INTER_BROKER_USER": "peer", "KAFKA_INTER_BROKER_PASSWORD": "p"}, {"sasl.users": "ann:secret"}),
        ({"KAFKA_CLIENT_USERS": "bob"}, {"sasl.users": "ann:secret"}),
    ],
)
def test_bitnamis_default_login_is_not_added_to_a_broker_that_starts_without_it(tmp_path, variables, overrides):
    listener = {
        "KAFKA_CFG_LISTENERS": "INTERNAL://:1",
        "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP": "INTERNAL:SASL_PLAINTEXT",
    }
    overrides = [Entry(*pair) for pair in overrides.items()]
    entries = read_image_environment(listener | variables, tmp_path, overrides=overrides).entries
    assert [entry for entry in entries if entry.name.endswith("sasl.users")] == []


def test_the_properties_files_of_an_installed_kafka_are_read_only_in_the_image(config_of, tmp_path):
    (tmp_path / "opt/kafka/config").mkdir(parents=True)
    (tmp_path / "opt/kafka/config/server.properties").write_text("num.partitions=7")
    assert config_of().num_partitions == 1
    (tmp_path / "opt/kbroker/container").mkdir(parents=True)
    assert (config_of().num_partitions, config_of(KAFKA_NUM_PARTITIONS="2").num_partitions) == (7, 2)


def test_a_misspelt_variable_warns_without_its_value(config_of):
    assert config_of(KAFKA_NUM_PARTITION="secret").warnings() == [
        "KAFKA_NUM_PARTITION: unknown setting 'num.partition' is ignored; did you mean num.partitions?"
    ]


@pytest.mark.parametrize(
    "typed",
    ["a:3:1,b:1:1:compact", " a:3:1, b : 1 : 1 : compact ,", '"a:3:1,b:1:1:compact"', "a:3:1,\r\nb:1:1:compact\n"],
)
def test_a_list_of_topics_means_the_same_however_it_was_typed(typed):
    assert topics_of(typed) == [("a", 3, None), ("b", 1, "compact")]


def test_a_topic_may_leave_out_its_counts_and_have_both_policies():
    assert topics_of("a,b:2,c:1:1:compact,delete") == [("a", None, None), ("b", 2, None), ("c", 1, "compact,delete")]
    assert topics_of("a:1:1;b:2:1", KAFKA_CREATE_TOPICS_SEPARATOR=";") == [("a", 1, None), ("b", 2, None)]
    assert topics_of("a:1:1 b:2:1", KAFKA_CREATE_TOPICS_SEPARATOR=" ") == [("a", 1, None), ("b", 2, None)]
    assert topics_of("a:1:1:compact,delete:2:1") == [("a", 1, "compact"), ("delete", 2, None)]


def test_a_topic_may_be_followed_by_the_options_of_kafka_topics():
    listed = (
        "t:2:1:compact --config=retention.ms=1000 --config segment.ms=5,u:1:1 --config cleanup.policy=delete,compact"
    )
    assert [topic.configs for topic in read_image_environment({"KAFKA_CREATE_TOPICS": listed}).topics] == [
        {"cleanup.policy": "compact", "retention.ms": "1000", "segment.ms": "5"},
        {"cleanup.policy": "delete,compact"},
    ]


@pytest.mark.parametrize(
    ("volume", "folder"),
    [("elsewhere", "var/lib/kafka/data"), ("bitnami", "bitnami/kafka/data"), ("kafka", "kafka/data")],
)
def test_the_data_goes_on_the_volume_that_was_mounted(config_of, tmp_path, monkeypatch, volume, folder):
    (tmp_path / "var/lib/kafka/data").mkdir(parents=True)
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path / volume)
    assert config_of().log_dirs == (tmp_path / folder,)
    assert config_of(KAFKA_LOG_DIRS="/chosen").log_dirs == (Path("/chosen"),)
