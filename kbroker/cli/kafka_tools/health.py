"""The tools that scripts run to wait for a broker, or to check on it."""

import os
import re
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect, keep_trying
from kbroker.cli.kafka_tools.options import Options, ToolError, whole_number
from kbroker.cli.kafka_tools.output import print_columns, say, uuid_text
from kbroker.client.connecting.connection import Address
from kbroker.client.errors import ConnectionFailed, check
from kbroker.topics.names import CLUSTER_METADATA
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.describe_quorum import DescribeQuorumRequest, RequestPartitionData, RequestTopicData

_ATTEMPT_S = 2.0
_ZOOKEEPER_PORT = "2181"
_ACCESS = {"readable": os.R_OK, "writable": os.W_OK, "executable": os.X_OK, "exists": os.F_OK, "existence": os.F_OK}


def api_versions(arguments: Sequence[str]) -> None:
    with connect(Options(CONNECTION_OPTIONS, arguments, last_wins=True)) as connection:
        for broker in connection.metadata.brokers:
            versions = connection.broker(broker.node_id).versions
            lines = [
                f"\t{key.name.title().replace('_', '')}({key.value}): "
                f"{f'{served[0]} to ' if len(served) > 1 else ''}{served[-1]} [usable: {served[-1]}]"
                for key in sorted(ApiKey)
                if (served := versions.get(key))
            ]
            say(
                f"{broker.host}:{broker.port} (id: {broker.node_id} rack: {broker.rack or 'null'} isFenced: false) -> ("
            )
            say(",\n".join(lines) + "\n)")


def cluster(arguments: Sequence[str]) -> None:
    known = "bootstrap-server|b= bootstrap-controller|C= command-config|config|c= include-fenced-brokers"
    options = Options(known, arguments, may_be_shortened=True, last_wins=True)
    if options.words not in (["cluster-id"], ["list-endpoints"]):
        raise ToolError("expected cluster-id or list-endpoints")
    with connect(options) as connection:
        found = connection.metadata
    if options.words == ["cluster-id"]:
        say(f"Cluster ID: {found.cluster_id}")
        return
    print_columns(
        {"ID": 10, "HOST": 1, "PORT": 10, "RACK": 10, "STATE": 10, "ENDPOINT_TYPE": 15},
        [(each.node_id, each.host, each.port, each.rack or "null", "unfenced", "broker") for each in found.brokers],
    )


def metadata_quorum(arguments: Sequence[str]) -> None:
    known = f"{CONNECTION_OPTIONS} bootstrap-controller= status replication"
    options = Options(known, arguments, may_be_shortened=True)
    view = options.one_of("status replication")
    if options.words != ["describe"]:
        raise ToolError("expected describe; kbroker has no quorum to change")
    with connect(options) as connection:
        response = connection.ask(DescribeQuorumRequest([RequestTopicData(CLUSTER_METADATA, [RequestPartitionData()])]))
    check(response.error_code, "describe the quorum", response.error_message)
    [quorum], [node] = response.topics[0].partitions, response.nodes
    [voter], [(name, host, port)] = quorum.current_voters, [(at.name, at.host, at.port) for at in node.listeners]
    if view == "replication":
        say("NodeId\tDirectoryId\tLogEndOffset\tLag\tLastFetchTimestamp\tLastCaughtUpTimestamp\tStatus")
        place = f"{voter.replica_id}\t{uuid_text(voter.replica_directory_id)}\t{voter.log_end_offset}"
        say(f"{place}\t0\t{voter.last_fetch_timestamp}\t{voter.last_caught_up_timestamp}\tLeader")
        return
    facts = {
        "ClusterId": connection.metadata.cluster_id,
        "LeaderId": quorum.leader_id,
        "LeaderEpoch": quorum.leader_epoch,
        "HighWatermark": quorum.high_watermark,
        "MaxFollowerLag": 0,
        "MaxFollowerLagTimeMs": 0,
        "CurrentVoters": f'[{{"id": {voter.replica_id}, "endpoints": ["{name}://{Address(host, port)}"]}}]',
        "CurrentObservers": "[]",
    }
    for label, fact in facts.items():
        say(f"{f'{label}:':<24}{fact}")


def cub(arguments: Sequence[str]) -> None:
    """The checks of Confluent's `cub`, `dub` and `ub`."""
    known = """bootstrap-server|bootstrap_broker_list|bootstrap-servers|b= zookeeper|zookeeper_connect|z=
        command-config|config|c= security|s="""
    options = Options(known, arguments, last_wins=True)
    match options.words:
        case ["kafka-ready", count, seconds]:
            expected = whole_number(count, "The number of brokers")
            with connect(options, _seconds(seconds)) as connection:
                found = len(connection.metadata.brokers)
            if found < expected:
                advice = f"a cluster is one container, with KBROKER_BROKERS={expected}"
                raise ToolError(f"expected {expected} brokers and found {found}; {advice}")
        case ["zk-ready", servers, seconds]:
            keep_trying(lambda: _knock_at_any(servers.partition("/")[0]), _seconds(seconds))
        case ["sr-ready", host, port, seconds]:
            keep_trying(lambda: _ask_registry(host, port), _seconds(seconds))
        case ["wait", host, port, seconds]:
            keep_trying(lambda: _knock(host, port), _seconds(seconds))
        case ["ensure" | "ensure-atleast-one", *names] if names:
            if not any(map(os.environ.get, names)):
                raise ToolError(f"{' or '.join(names)} is required")
        case ["path", path, wanted] if wanted in _ACCESS:
            if not os.access(path, _ACCESS[wanted]):
                raise ToolError(f"{path} fails the check '{wanted}'")
        case _:
            raise ToolError(
                "expected kafka-ready -b HOST:PORT BROKERS SECONDS, zk-ready HOST:PORT SECONDS, "
                f"sr-ready or wait HOST PORT SECONDS, ensure VARIABLE, or path PATH {'|'.join(_ACCESS)}"
            )


def wait_for_port(arguments: Sequence[str]) -> None:
    """Bitnami's."""
    options = Options("host|h= state|s= timeout|t=", arguments)
    if len(options.words) != 1 or options.one("state") not in (None, "inuse"):
        raise ToolError("expected [--host HOST] [--state inuse] [--timeout SECONDS] PORT")
    keep_trying(lambda: _knock(options.one("host") or "localhost", options.words[0]), options.number("timeout", 30))


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
        raise ToolError(f"the time-out is a number of seconds, and not {text!r}")
    return float(text)


def _knock(host: str, port: str) -> None:
    socket.create_connection((host, whole_number(port, "The port", bits=16)), _ATTEMPT_S).close()


def _knock_at_any(servers: str) -> None:
    for server in filter(None, map(str.strip, servers.split(","))):
        host, port = server.rsplit(":", 1) if re.search(r":[^\]]*$", server) else (server, _ZOOKEEPER_PORT)
        with suppress(OSError):
            return _knock(host.strip("[]"), port)
    raise ConnectionFailed(f"nothing listens at {servers}")


def _ask_registry(host: str, port: str) -> None:
    with closing(HTTPConnection(host, whole_number(port, "The port", bits=16), timeout=_ATTEMPT_S)) as registry:
        try:
            registry.request("GET", "/config")
            is_ready = b"compatibilityLevel" in registry.getresponse().read()
        except HTTPException:
            is_ready = False
    if not is_ready:
        raise ConnectionFailed(f"{host}:{port} does not answer as a Schema Registry")
