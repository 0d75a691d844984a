"""What must hold of the replicas' logs after every step, and once all is mended."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.transactions.transaction import IDLE
from kbroker_protocol.markers import read_marker
from kbroker_protocol.records import read_records
from tests.cluster.simulation.workloads import KEPT_WHOLE


class Ledger:
    """Every batch that has been below some replica's high watermark. Only an unclean election may take one back."""

    def __init__(self, world):
        self._world = world
        self._batches = {}
        self._end_offsets = defaultdict(int)
        self._checked_offsets = WeakKeyDictionary()

    def check(self):
        world = self._world
        assert not world.bugs
        assert {name.topic for name in world.uncleanly_elected} <= {"unclean", "fleeting"}, world.uncleanly_elected
        for partition in world.cluster.topics.partitions():
            if partition.name not in world.uncleanly_elected:
                self._check_partition(partition)

    def _check_partition(self, partition):
        key = partition.topic.topic_id, partition.name
        for replica in replicas_of(self._world.cluster, partition):
            log, where = replica.log, f"{partition.name} on broker {replica.node_id}"
            assert log.log_start_offset <= replica.last_stable_offset <= replica.high_watermark <= log.log_end_offset
            checked_offset = max(self._checked_offsets.get(replica, 0), log.log_start_offset)
            for header, _ in log.batches(checked_offset) if checked_offset < replica.high_watermark else ():
                if header.base_offset >= replica.high_watermark:
                    break
                batch = header.base_offset, header.last_offset, header.leader_epoch, header.producer_id
                for offset in range(header.base_offset, header.last_offset + 1):
                    assert self._batches.setdefault((key, offset), batch) == batch, f"{where} differs at {offset}"
            self._checked_offsets[replica] = replica.high_watermark
            self._end_offsets[key] = max(self._end_offsets[key], replica.high_watermark)
        for replica in replicas_of(self._world.cluster, partition):
            if replica.node_id in (*partition.state.in_sync, *partition.state.eligible):
                assert replica.log.log_end_offset >= self._end_offsets[key], f"{partition.name} may lose records"


def replicas_of(cluster, partition):
    found = (node.replicas.find(partition.topic.topic_id, partition.name.partition) for node in cluster.links.running())
    return list(filter(None, found))


def check_at_rest(cluster):
    for partition in cluster.topics.partitions():
        state, replicas = partition.state, replicas_of(cluster, partition)
        assert sorted(state.in_sync) == sorted(state.replicas) == [each.node_id for each in replicas], partition.name
        assert not state.is_being_reassigned
        for each in replicas:
            offsets = each.last_stable_offset, each.high_watermark, each.log.log_end_offset
            assert offsets == (partition.log.log_end_offset,) * 3, f"{partition.name} on broker {each.node_id}"
        start_offset = max(each.log.log_start_offset for each in replicas)
        first, *others = (_contents(each, start_offset) for each in replicas)
        assert all(each == first for each in others), f"the replicas of {partition.name} differ"
    assert all(each.state in IDLE for each in cluster.transactions), "a transaction hangs"


def _contents(replica, start_offset):
    """Each replica is compacted in its own time, so there only each key's last record counts."""
    if CleanupPolicy.COMPACT in replica.config.cleanup_policy:
        return {record.key: (record.offset, record.value) for record in _committed_records(replica.log)}
    return [bytes(batch) for _, batch in replica.log.batches(start_offset)]


def _committed_records(log):
    records, undecided = [], defaultdict(list)
    for header, batch in log.batches(log.log_start_offset):
        if header.is_control:
            decided = undecided.pop(header.producer_id, [])
            records += decided if header.record_count and read_marker(batch).committed else []
        else:
            (undecided[header.producer_id] if header.is_transactional else records).extend(read_records(batch))
    return sorted(records, key=lambda record: record.offset)


class Outcome:
    """What a consumer of committed records finds at the end."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._offsets = defaultdict(list)
        for topic, index in KEPT_WHOLE:
            for record in _committed_records(cluster.topics.get(topic).partitions[index].log):
                self._offsets[(topic, index), record.value].append(record.offset)

    def offsets_of(self, place, value):
        return self._offsets[place, value]

    def committed_offset(self, group_id):
        found = self._cluster.groups.offsets_of(group_id).committed.get("strict", {}).get(0)
        return found.offset if found else -1
