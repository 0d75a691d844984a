"""A distributed Connect worker, whose only memory is three compacted topics."""

import http.client
import json
from contextlib import closing

import javaproperties
import pytest

from tests.ecosystem.jvm import JVM_PATIENCE_S, committed_records, jars_of, java_program, wait_for
from tests.support.processes import BrokerProcess, free_ports
from tests.support.wire import Wire

WORKER_SETTINGS = {
    "group.id": "workers",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "exactly.once.source.support": "enabled",
    "plugin.discovery": "service_load",
    "offset.flush.interval.ms": "200",
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "1000",
    "scheduled.rebalance.max.delay.ms": "0",
    **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
    **{f"{kind}.storage.replication.factor": "1" for kind in ("config", "offset", "status")},
}


def rest(port, method, path, body=None):
    """None while the worker is not ready for the request."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=JVM_PATIENCE_S)) as connection:
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
        except ConnectionError:
            return None
        return json.load(response) if response.status < 300 else None


@pytest.mark.full
@pytest.mark.timeout(600)
def test_a_worker_resumes_its_connector_where_it_was_after_both_are_killed(tmp_path):
    [port] = free_ports(1)
    source, properties = tmp_path / "lines.txt", tmp_path / "worker.properties"
    source.write_text("one\ntwo\n")
    connector = {"connector.class": "FileStreamSource", "file": str(source), "topic": "lines"}
    with BrokerProcess(tmp_path / "data") as broker:
        with Wire(broker.address) as wire:
            wire.create_topic("lines")
        addresses = {"bootstrap.servers": broker.address, "listeners": f"http://127.0.0.1:{port}"}
        properties.write_text(javaproperties.dumps(WORKER_SETTINGS | addresses))
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        with (
            java_program(jars_of("connect-runtime", "connect-file", version="3.9.1"), main_class, properties) as worker,
            committed_records(broker.address, "lines") as lines,
        ):
            wait_for(worker, lambda: rest(port, "PUT", "/connectors/lines/config", connector), "the connector")
            wait_for(worker, lambda: len(lines()) >= 2, "the first lines")
            worker.kill()
            broker.kill()
            with source.open("a") as file:
                file.write("three\n")
            broker.start()
            worker.revive()

            wait_for(worker, lambda: len(lines()) >= 3, "the last line")
            assert [record.value() for record in lines()] == [b"one", b"two", b"three"]
            assert wait_for(worker, lambda: rest(port, "GET", "/connectors"), "the connectors") == ["lines"]
