"""What the simulation's clients do, and what each may count on afterwards."""

from itertools import count
from types import SimpleNamespace

from kbroker_protocol.batch import split_batches
from kbroker_protocol.messages import offset_commit, share_fetch, txn_offset_commit
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker_protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestTopic
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker_protocol.records import Record, build_batch, read_records
from tests.cluster.simulation.client import GROUP, TRANSACTION, Client, Failed
from tests.cluster.simulation.world import PARTITIONS, TOPICS
from tests.support.share import ACCEPT
from tests.support.transactions import READ_COMMITTED
from tests.support.wire import fetch_request, produce_request

KEPT_WHOLE = [(topic, index) for topic in ("strict", "loose") for index in range(PARTITIONS)]
"""Where no retention, compaction or unclean election excuses a loss."""
EVERYWHERE = [(topic, index) for topic in TOPICS for index in range(PARTITIONS)]
_PATIENCE = 12


def _first_partition(response):
    return response.topics[0].partitions[0]


class Producer(Client):
    def __init__(self, world, name):
        super().__init__(world, name)
        self._numbers = count()

    def new_value(self):
        return f"{self.name}-{next(self._numbers)}".encode()

    async def produce(self, place, values, *, version=11, acks=-1, transactional_id=None, tries=1, **sender):
        now_ms = self.world.clock.wall_ms()
        records = [Record(key=b"%d" % self.random.randrange(4), value=each, timestamp_ms=now_ms) for each in values]
        batch = build_batch(records, transactional=transactional_id is not None, **sender)
        request = produce_request(place[0], batch, place[1], acks, transactional_id=transactional_id)
        request.timeout_ms = 1500
        answer = await self.ask(place, request, version, lambda r: r.responses[0].partition_responses[0], tries)
        return answer.base_offset


class CarelessWriter(Producer):
    """Writes at acks=1, which promises nothing."""

    def __init__(self, world, name):
        super().__init__(world, name)
        self._acknowledged = []

    async def act(self):
        place, values = self.random.choice(EVERYWHERE), [self.new_value() for _ in range(self.random.randint(1, 3))]
        await self.produce(place, values, acks=1)
        self._acknowledged += [(place, values[0])] * (place in KEPT_WHOLE)

    def check_outcome(self, outcome):
        self.world.met["acks=1 write lost"] += sum(not outcome.offsets_of(*each) for each in self._acknowledged)


class IdempotentWriter(Producer):
    """Repeats each batch until it is acknowledged."""

    def __init__(self, world, name, place):
        super().__init__(world, name)
        self._place = place
        self._producer_id = world.cluster.producer_ids.allocate()
        self._offsets = {}
        self._value = self.new_value()

    async def act(self):
        sender = {"producer_id": self._producer_id, "producer_epoch": 0, "base_sequence": len(self._offsets)}
        offset = await self.produce(self._place, [self._value], **sender)
        self._offsets[self._value], self._value = offset, self.new_value()
        self.world.met["acks=all write"] += 1

    def check_outcome(self, outcome):
        for value, offset in self._offsets.items():
            assert outcome.offsets_of(self._place, value) == [offset], f"{value} is lost or doubled"


class Committer(Client):
    """Commits rising offsets. What it reads back is never older than what it was told before."""

    def __init__(self, world, name):
        super().__init__(world, name)
        self._sent, self._known = 0, -1

    async def act(self):
        place = GROUP, self.name
        if self.random.random() < 0.5:
            request = OffsetFetchRequest(self.name, [OffsetFetchRequestTopic("strict", [0])])
            found = await self.ask(place, request, 7, lambda r: r if r.error_code else _first_partition(r))
            assert found.committed_offset >= self._known, f"a commit of {self.name} is lost"
            self._known = found.committed_offset
            return
        self._sent += 1
        partitions = [offset_commit.OffsetCommitRequestPartition(0, self._sent)]
        topics = [offset_commit.OffsetCommitRequestTopic("strict", partitions=partitions)]
        await self.ask(place, offset_commit.OffsetCommitRequest(self.name, -1, topics=topics), 8, _first_partition)
        self._known = self._sent
        self.world.met["offset commit"] += 1

    def check_outcome(self, outcome):
        assert outcome.committed_offset(self.name) >= self._known, f"a commit of {self.name} is lost"


class Transactor(Producer):
    """Each transaction writes its number to two partitions, and as its group's offset."""

    def __init__(self, world, name, *, version_2):
        super().__init__(world, name)
        self._version_2 = version_2
        self._producer = None
        self._sequences = {}
        self._transactions = []
        self._committed = {}
        """By number: True, False, or None where the answer to a commit never came."""

    async def act(self):
        try:
            if not self._producer:
                self._adopt(await self._tell_coordinator(InitProducerIdRequest(self.name, 20_000, -1, -1), 4))
            await self._transact()
        except Failed:
            self._producer = None
            raise

    async def _transact(self):
        number, value, places = len(self._transactions), self.new_value(), self.random.sample(KEPT_WHOLE, 2)
        self._transactions.append((value, places))
        self._committed[number] = False
        for place in places:
            await self._write(place, value)
        await self._commit_offset(number)
        commit = self.random.random() < 0.75
        self._committed[number] = None if commit else False
        ended = await self._tell_coordinator(EndTxnRequest(self.name, *self._producer, commit), 4 + self._version_2)
        self._committed[number] = commit
        self.world.met[f"transaction {'committed' if commit else 'aborted'} in flow {1 + self._version_2}"] += 1
        if self._version_2:
            self._adopt(ended)

    async def _write(self, place, value):
        if not self._version_2:
            topics = [AddPartitionsToTxnTopic(place[0], [place[1]])]
            request = AddPartitionsToTxnRequest([], self.name, *self._producer, topics)
            await self._tell_coordinator(request, 3, _added_partition)
        sequence = self._sequences.get(place, 0)
        sender = {"producer_id": self._producer[0], "producer_epoch": self._producer[1], "base_sequence": sequence}
        version = 11 + self._version_2
        await self.produce(place, [value], version=version, transactional_id=self.name, tries=_PATIENCE, **sender)
        self._sequences[place] = sequence + 1

    async def _commit_offset(self, offset):
        if not self._version_2:
            await self._tell_coordinator(AddOffsetsToTxnRequest(self.name, *self._producer, self.name), 3)
        partitions = [txn_offset_commit.TxnOffsetCommitRequestPartition(0, offset)]
        topics = [txn_offset_commit.TxnOffsetCommitRequestTopic("strict", partitions=partitions)]
        request = txn_offset_commit.TxnOffsetCommitRequest(self.name, self.name, *self._producer, topics=topics)
        await self.ask((GROUP, self.name), request, 4 + self._version_2, _first_partition, _PATIENCE)

    async def _tell_coordinator(self, request, version, part=lambda response: response):
        return await self.ask((TRANSACTION, self.name), request, version, part, _PATIENCE)

    def _adopt(self, response):
        self._producer, self._sequences = (response.producer_id, response.producer_epoch), {}

    def check_outcome(self, outcome):
        last_applied = -1
        for number, (value, places) in enumerate(self._transactions):
            copies = {len(outcome.offsets_of(place, value)) for place in places}
            allowed = {True: [{1}], False: [{0}], None: [{0}, {1}]}[self._committed[number]]
            assert copies in allowed, f"{value} is lost, doubled or half applied: committed={self._committed[number]}"
            last_applied = number if copies == {1} else last_applied
        assert outcome.committed_offset(self.name) == last_applied, f"the offset of {self.name} is not its records'"


def _added_partition(response):
    [result] = response.results_by_topic_v3_and_below[0].results_by_partition
    return SimpleNamespace(error_code=result.partition_error_code)


class Reader(Client):
    """Reads from leaders and followers alike. Whatever it is shown must stay, and be part of no open transaction."""

    def __init__(self, world, name):
        super().__init__(world, name)
        self._positions = dict.fromkeys(KEPT_WHOLE, 0)
        self._seen = {}

    async def act(self):
        place = self.random.choice(KEPT_WHOLE)
        request = fetch_request(place[0], self._positions[place], place[1], isolation_level=READ_COMMITTED)
        fetched = (await self.call(self.any_node(), request, 12)).responses[0].partitions[0]
        aborted = set()
        for header, batch in split_batches(fetched.records):
            self._positions[place] = header.last_offset + 1
            for each in [e for e in fetched.aborted_transactions if e.first_offset <= header.base_offset]:
                fetched.aborted_transactions.remove(each)
                aborted.add(each.producer_id)
            if header.is_control:
                aborted.discard(header.producer_id)
            elif header.producer_id not in aborted:
                self._seen |= {(place, each.value): each.offset for each in read_records(batch)}

    def check_outcome(self, outcome):
        self.world.met["record read"] += len(self._seen)
        for (place, value), offset in self._seen.items():
            assert outcome.offsets_of(place, value) == [offset], f"{value} was read, but never committed"


class Trimmer(Client):
    async def act(self):
        if self.random.random() < 0.2:
            request = DeleteRecordsRequest([DeleteRecordsTopic("trimmed", [DeleteRecordsPartition(0, -1)])], 1500)
            await self.ask(("trimmed", 0), request, 2, _first_partition)
            self.world.met["records deleted"] += 1


class ShareConsumer(Client):
    """Acknowledges records along with its next fetch. One that was accepted is never delivered again."""

    def __init__(self, world, name):
        super().__init__(world, name)
        self._topic_id = world.cluster.topics.get("loose").topic_id
        self._has_joined = False
        self._epoch = 0
        self._held = []
        self._accepted = set()

    async def act(self):
        if not self._has_joined:
            request = ShareGroupHeartbeatRequest(self.name, self.name, 0, subscribed_topic_names=["loose"])
            await self.ask((GROUP, self.name), request, 1)
            self._has_joined = True
        held, epoch, self._held, self._epoch = self._held, self._epoch, [], 0
        batches = [share_fetch.AcknowledgementBatch(each, each, [ACCEPT]) for each in held]
        topics = [share_fetch.FetchTopic(self._topic_id, [share_fetch.FetchPartition(0, 0, batches)])]
        limits = {"max_wait_ms": 1500, "min_bytes": 1, "max_records": 50, "batch_size": 50}
        request = share_fetch.ShareFetchRequest(self.name, self.name, epoch, topics=topics, **limits)
        part = await self.ask(("loose", 0), request, 1, lambda r: r.responses[0].partitions[0] if r.responses else r)
        self._epoch = epoch + 1
        if not hasattr(part, "acquired_records"):
            return
        if not part.acknowledge_error_code:
            self._accepted.update(held)
            self.world.met["share acknowledgement"] += len(held)
        self._held = [each for run in part.acquired_records for each in range(run.first_offset, run.last_offset + 1)]
        assert not self._accepted.intersection(self._held), "a record that was accepted is delivered again"


def all_clients(world):
    return [
        *(CarelessWriter(world, f"careless{number}") for number in range(3)),
        *(IdempotentWriter(world, f"idempotent{number}", place) for number, place in enumerate(KEPT_WHOLE)),
        *(Committer(world, f"committer{number}") for number in range(2)),
        *(Transactor(world, f"transactor{number}", version_2=number > 1) for number in range(4)),
        Reader(world, "reader"),
        Trimmer(world, "trimmer"),
        ShareConsumer(world, "sharer"),
    ]
