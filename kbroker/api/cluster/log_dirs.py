"""DescribeLogDirs and AlterReplicaLogDirs: which data folder has each partition, and moving one to another."""

from collections.abc import Callable, Iterator

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirPartitionResult,
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
    AlterReplicaLogDirTopicResult,
)
from kbroker_protocol.messages.describe_log_dirs import (
    DescribeLogDirsPartition,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    DescribeLogDirsResult,
    DescribeLogDirsTopic,
)
from kbroker_storage.folders.data_folder import DataFolder


def _refuse(call: Call, request: DescribeLogDirsRequest, error: KafkaError) -> DescribeLogDirsResponse:
    """Below v3 only a folder can carry an error, and clients read a reply with no folders as "not authorized"."""
    is_told_by_folder = call.version < 3 and error.code != ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    results = [DescribeLogDirsResult(error.code, folder.name) for folder in call.node.logs.folders]
    return DescribeLogDirsResponse(error_code=error.code, results=results if is_told_by_folder else [])


@handles(DescribeLogDirsRequest, versions=range(6), access=on_cluster(Operation.DESCRIBE), refuse=_refuse)
def describe_log_dirs(call: Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse:
    """Partitions that do not exist are left out, with no error."""
    wanted = {(topic.topic, index) for topic in request.topics or () for index in topic.partitions}
    found: dict[DataFolder, dict[str, list[DescribeLogDirsPartition]]] = {
        folder: {} for folder in call.node.logs.folders
    }
    for folder, name, replica in _replicas(call):
        if request.topics is None or (name, replica.partition_index) in wanted:
            found[folder].setdefault(name, []).append(replica)
    return DescribeLogDirsResponse(results=[_describe(folder, topics) for folder, topics in found.items()])


def _replicas(call: Call) -> Iterator[tuple[DataFolder, str, DescribeLogDirsPartition]]:
    for log, home in call.node.logs.homes.items():
        name, index = home.topic_partition
        yield home.data_folder, name, DescribeLogDirsPartition(index, log.size_bytes)
        if (move := call.node.mover.moves.get(log)) and move.destination is not home.data_folder:
            lag = log.log_end_offset - move.copied_offset
            yield move.destination, name, DescribeLogDirsPartition(index, move.copied_bytes, lag, is_future_key=True)


def _describe(folder: DataFolder, topics: dict[str, list[DescribeLogDirsPartition]]) -> DescribeLogDirsResult:
    try:
        total_bytes, usable_bytes = folder.space()
    except OSError:
        return DescribeLogDirsResult(ErrorCode.KAFKA_STORAGE_ERROR, folder.name)
    described = [DescribeLogDirsTopic(*topic) for topic in topics.items()]
    return DescribeLogDirsResult(ErrorCode.NONE, folder.name, described, total_bytes, usable_bytes)


def _answer_each(
    request: AlterReplicaLogDirsRequest, outcome: Callable[[str, int, str], ErrorCode]
) -> AlterReplicaLogDirsResponse:
    """As in Kafka, the last mention of a partition is the one that counts."""
    paths: dict[str, dict[int, str]] = {}
    for folder in request.dirs:
        for topic in folder.topics:
            for index in topic.partitions:
                paths.setdefault(topic.name, {})[index] = folder.path
    results = [
        AlterReplicaLogDirTopicResult(
            name, [AlterReplicaLogDirPartitionResult(index, outcome(name, index, path)) for index, path in to.items()]
        )
        for name, to in paths.items()
    ]
    return AlterReplicaLogDirsResponse(results=results)


@handles(
    AlterReplicaLogDirsRequest,
    versions=range(3),
    access=on_cluster(Operation.ALTER),
    refuse=lambda call, request, error: _answer_each(request, lambda name, index, path: error.code),
)
def alter_replica_log_dirs(call: Call, request: AlterReplicaLogDirsRequest) -> AlterReplicaLogDirsResponse:
    """Answers once the moves have begun. DescribeLogDirs tells when they are done."""
    folders = {folder.name: folder for folder in call.node.logs.folders}

    def begin_move(name: str, index: int, path: str) -> ErrorCode:
        if path not in folders:
            return ErrorCode.LOG_DIR_NOT_FOUND
        try:
            call.node.mover.move(call.replica(name, index), folders[path])
        except KafkaError as error:
            return ErrorCode.REPLICA_NOT_AVAILABLE if error.code == ErrorCode.NOT_LEADER_OR_FOLLOWER else error.code
        return ErrorCode.NONE

    return _answer_each(request, begin_move)
