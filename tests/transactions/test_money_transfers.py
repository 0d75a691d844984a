"""A consume-transform-produce loop moves money while it and the broker are killed.

A teller reads `transfers` and books each as a debit and a credit in `ledger`, which has a partition for each account.
It commits its offset in the same transaction. Now and then it books a lone credit, and aborts.
"""

import json
import random
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from kbroker_protocol.batch import split_batches
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker_protocol.records import read_records
from tests.support.batches import batch_of
from tests.support.processes import BrokerProcess
from tests.support.program import Program
from tests.support.transactions import READ_COMMITTED
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

ACCOUNTS = range(4)
TRANSFERS_PER_ROUND = 30
VICTIMS = [("broker",), ("teller",), ("broker", "teller")]


def committed_entries(fetched):
    """Drops aborted records as a client does: from the offset that the reply gives to that producer's next marker."""
    starts = {(aborted.producer_id, aborted.first_offset) for aborted in fetched.aborted_transactions}
    aborting = set()
    for header, batch in split_batches(fetched.records):
        if header.is_control:
            aborting.discard(header.producer_id)
        elif (header.producer_id, header.base_offset) in starts:
            aborting.add(header.producer_id)
        elif header.producer_id not in aborting:
            yield from (json.loads(record.value) for record in read_records(batch))


def audit(wire):
    """Checks the total and counts the transfers. One fetch shows all the accounts at the same instant."""
    wanted = FetchTopic("ledger", partitions=[FetchPartition(index, partition_max_bytes=2**24) for index in ACCOUNTS])
    [ledger] = wire.call(FetchRequest(isolation_level=READ_COMMITTED, topics=[wanted]), 12).responses
    amounts = [amount for account in ledger.partitions for _, amount in committed_entries(account)]
    assert sum(amounts) == 0
    return len(amounts) // 2


def read_ledger(address):
    settings = {"bootstrap.servers": address, "group.id": "audit", "enable.partition.eof": True}
    with Consumer(settings | {"isolation.level": "read_committed", "fetch.wait.max.ms": 10}) as consumer:
        consumer.assign([TopicPartition("ledger", account, 0) for account in ACCOUNTS])
        entries, unfinished = [], set(ACCOUNTS)
        while unfinished:
            message = consumer.poll(PATIENCE_S)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                unfinished.discard(message.partition())
            else:
                entries.append((message.partition(), *json.loads(message.value())))
    return entries


def wait_for_bookings(broker, teller, count):
    def has_booked():
        teller.revive()
        return audit(wire) >= count

    with Wire(broker.address) as wire:
        wait_until(has_booked, lambda: f"{count} transfers:\n{teller.log}", interval_s=0.003)


@pytest.mark.parametrize("client_name", ["confluent_kafka", pytest.param("aiokafka", marks=pytest.mark.full)])
@pytest.mark.parametrize(("seed", "rounds"), [(1, 3), pytest.param(2, 12, marks=pytest.mark.full)])
@pytest.mark.full
def test_the_total_never_changes_and_each_transfer_is_booked_once(tmp_path, client_name, seed, rounds):
    chance = random.Random(seed)
    script = Path(__file__).parent / "tellers" / f"{client_name}_teller.py"
    transfers = []
    with BrokerProcess(tmp_path) as broker:
        with Wire(broker.address) as wire:
            wire.create_topic("transfers")
            wire.create_topic("ledger", len(ACCOUNTS))
        with Program([sys.executable, script, broker.address]) as teller:
            for victims in chance.sample(VICTIMS * (rounds // len(VICTIMS)), rounds):
                numbers = range(len(transfers), len(transfers) + TRANSFERS_PER_ROUND)
                transfers += [(number, *chance.sample(ACCOUNTS, 2), chance.randint(1, 1000)) for number in numbers]
                with Wire(broker.address) as wire:
                    wire.produce("transfers", batch_of(*(json.dumps(transfers[n]).encode() for n in numbers)))
                wait_for_bookings(broker, teller, chance.choice(numbers[1:-10]))
                if "teller" in victims:
                    teller.kill()
                if "broker" in victims:
                    broker.kill()
                    broker.start()
            wait_for_bookings(broker, teller, len(transfers))
        debits = [(payer, number, -amount) for number, payer, _, amount in transfers]
        credits = [(payee, number, amount) for number, _, payee, amount in transfers]
        assert sorted(read_ledger(broker.address)) == sorted(debits + credits)
