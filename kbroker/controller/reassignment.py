"""Moving a partition to other replicas. The old ones stay until the new ones are in sync."""

from msgspec.structs import replace

from kbroker.controller.elections import Rules, settle
from kbroker.controller.partition_state import NodeIds, PartitionState, without
from kbroker_protocol.errors import ErrorCode, KafkaError


def reassign(state: PartitionState, replicas: NodeIds, rules: Rules) -> PartitionState:
    """Replaces any reassignment that is under way."""
    adding, removing = without(replicas, *state.replicas), without(state.replicas, *replicas)
    still_adding = tuple(each for each in state.adding if each in replicas)
    wanted = replace(state, replicas=replicas + removing, adding=still_adding + adding, removing=removing)
    return settle(state, wanted, rules)


def cancel(state: PartitionState, rules: Rules) -> PartitionState:
    if not state.is_being_reassigned:
        raise KafkaError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "There is no reassignment to cancel.")
    replicas, in_sync = without(state.replicas, *state.adding), without(state.in_sync, *state.adding)
    if not replicas or not (in_sync or rules.allows_unclean):
        message = "None of the old replicas is in sync, so cancelling would need an unclean leader election."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return settle(state, replace(state, replicas=replicas, in_sync=in_sync, adding=(), removing=()), rules)
