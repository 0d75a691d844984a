from confluent_kafka import Consumer, Producer, TopicPartition

from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.waiting import PATIENCE_S

SEED = """
[[schemas]]
subject = "users-value"
schema = '"string"'

[[topics]]
name = "users"
config = {"cleanup.policy" = "compact"}
value_subject = "users-value"
records = [{key = "1", value = "Ann"}]

[[topics]]
name = "prices"
records = [{value = "5"}]
"""


def test_a_clear_keeps_topics_and_schemas_and_appends_the_seed_again_under_open_clients(tmp_path):
    (tmp_path / "seed.toml").write_text(SEED)
    arguments = ["--test-controls", "--registry-port", "0", "--seed", str(tmp_path / "seed.toml"), "--topic", "orders"]
    with BrokerProcess(tmp_path / "data", arguments=arguments) as broker:
        console, address = Console(broker), {"bootstrap.servers": broker.address}

        def records(topic):
            return console.get(f"/api/topics/{topic}/records")["records"]

        producer = Producer(address | {"enable.idempotence": True})
        with Consumer(
            address | {"group.id": "g", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
        ) as consumer:
            consumer.subscribe(["users"])
            seeded, schemas = consumer.poll(PATIENCE_S).value(), records("_schemas")
            console.call("DELETE", "/api/topics/prices")
            for offset in (1, 2):
                producer.produce("orders", b"a")
                assert producer.flush(PATIENCE_S) == 0
                console.post("/api/faults", api="Produce", effect="disconnect")
                assert console.post("/api/clear") == {"unfired_faults": ["a disconnection for Produce"]}
                again = consumer.poll(PATIENCE_S)
                assert (again.offset(), again.value()) == (offset, seeded)
                assert [len(records(topic)) for topic in ("orders", "users", "prices")] == [0, 1, 1]
        assert records("_schemas") == schemas != []
        broker.assert_no_traceback()


def test_a_cleared_offset_is_still_served_after_a_restart(temporary):
    temporary.post("/api/topics/recalled/records", value="old")
    for action in "clear", "crash", "start":
        temporary.post(f"/api/{action}")
    temporary.post("/api/topics/recalled/records", value="new")
    settings = {"group.id": "recalling", "auto.offset.reset": "error", "fetch.wait.max.ms": 20}
    with Consumer({"bootstrap.servers": temporary.ready["bootstrap_servers"], **settings}) as consumer:
        consumer.assign([TopicPartition("recalled", 0, 0)])
        assert consumer.poll(PATIENCE_S).value() == b"new"
