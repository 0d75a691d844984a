"""The first step of a heartbeat: who is in the group, and what each subscribes to. Any change raises the epoch."""

from collections import Counter
from collections.abc import Callable, Collection

import msgspec
from msgspec.structs import replace

from kbroker.groups.consumer.group import ConsumerGroup, GroupState
from kbroker.groups.consumer.member import (
    AWAY_EPOCH,
    JOINING_EPOCH,
    NO_METADATA,
    Member,
    Subscription,
    flattened,
    subscription_in,
)
from kbroker.groups.consumer.reconciling import UNCHANGED_TIMEOUT
from kbroker.groups.consumer.subscribing import hash_topics, matcher
from kbroker.groups.events import (
    Cause,
    MemberJoined,
    MemberRemoved,
    RebalanceCompleted,
    RebalanceStarted,
    StaticMemberReplaced,
    TopicsChecked,
)
from kbroker.groups.group import GroupContext, KnownTopics
from kbroker.groups.step import Step, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.consumer_group_records import ConsumerGroupMemberMetadataValue


class Heartbeat(msgspec.Struct, frozen=True):
    request: ConsumerGroupHeartbeatRequest
    client_id: str
    client_host: str
    may_describe: Callable[[str], bool]
    """An expression matches only the topics that its sender may know of."""


def admit(step: Step, group: ConsumerGroup, beat: Heartbeat, context: GroupContext) -> bool:
    """Returns whether the sender's subscription has changed."""
    request = beat.request
    known = _sender(group, request, context.config.group_consumer_max_size)
    old_metadata, before = (known.metadata, known.subscription) if known else (NO_METADATA, Subscription())
    metadata = _updated(old_metadata, beat)
    after = before if metadata == old_metadata else subscription_in(metadata)
    new_matches = _match_again(step, group, after.regex, beat, context)

    is_successor = known is not None and known.current.epoch == AWAY_EPOCH and request.instance_id is not None
    if known is None:
        step.events_once_stored.append(
            MemberJoined(group.group_id, request.member_id, beat.client_id, beat.client_host)
        )
    elif is_successor:
        _erase_member(step, group, known)
    if is_successor or metadata != old_metadata:
        step.records.append(group.metadata_record(request.member_id, metadata))
    if known is not None and is_successor:
        _inherit(step, group, known, request.member_id)

    is_outdated = "" in group.outdated or after.regex in group.outdated
    group.outdated -= {"", after.regex}
    has_changed = after != before or _changes_assignor(group, old_metadata, metadata)
    if has_changed or is_outdated or new_matches:
        topics_hash = group.topics_hash
        # Most newcomers subscribe as the others do.
        if known or is_outdated or new_matches or after not in group.subscriptions:
            subscriptions = group.subscriptions - Counter([before] if known else []) + Counter([after])
            topics_hash = _update_matches(step, group, subscriptions, new_matches, context.topics)
        if has_changed:
            cause = Cause.METADATA_CHANGED if known else Cause.MEMBER_JOINED
            _raise_epoch(step, group, topics_hash, cause, request.member_id)
        elif new_matches or topics_hash != group.topics_hash:
            _raise_epoch(step, group, topics_hash, Cause.TOPICS_CHANGED)
        else:
            step.events.append(TopicsChecked(group.group_id))
    return after != before


def leave_temporarily(step: Step, group: ConsumerGroup, member: Member) -> None:
    """A static member has stopped reading. Its successor may commit in any epoch, since nobody comes between."""
    away = replace(member.current, epoch=AWAY_EPOCH, assigned=dict.fromkeys(member.current.assigned, 0), revoking={})
    step.records.append(group.current_record(member.member_id, away))
    step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))


def remove(step: Step, group: ConsumerGroup, leavers: Collection[Member], cause: Cause, topics: KnownTopics) -> None:
    for member in leavers:
        _erase_member(step, group, member)
        step.events_once_stored.append(MemberRemoved(group.group_id, member.member_id, cause))
    remaining = group.subscriptions - Counter(member.subscription for member in leavers)
    _raise_epoch(step, group, _update_matches(step, group, remaining, {}, topics), cause, next(iter(leavers)).member_id)
    if len(leavers) == len(group.members):
        step.records.append(group.assignment_record(group.generation + 1, 0))
        step.events_once_stored.append(RebalanceCompleted(group.group_id, group.generation + 1, ()))


def _sender(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, max_size: int) -> Member | None:
    """The member that it is or succeeds, or None for a new one."""
    member_id, instance_id = request.member_id, request.instance_id
    static = group.static_members.get(instance_id or "")
    if static is None and member_id not in group.members and len(group.members) >= max_size:
        message = f"The group already has {len(group.members)} members, and group.consumer.max.size is {max_size}."
        raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    if request.member_epoch != JOINING_EPOCH:
        member = group.identify(member_id, instance_id)
        _check_epoch(member, request)
        return member
    if static is None:
        return group.members.get(member_id)
    # A join that could not be stored whole has left its member in the joining epoch, and may be tried again.
    is_retry = static.member_id == member_id and static.current.epoch == JOINING_EPOCH
    if static.current.epoch != AWAY_EPOCH and not is_retry:
        message = f"Instance id {instance_id} is in use by member {static.member_id}; stop that one first."
        raise KafkaError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    if group.members.get(member_id, static) is not static:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Member {member_id} is in the group under another instance id.")
    return static


def _check_epoch(member: Member, request: ConsumerGroupHeartbeatRequest) -> None:
    """The reply that raised the epoch may have been lost, which is harmless if the member has nothing it should not."""
    current, reported = member.current, request.topic_partitions
    if request.member_epoch == current.epoch:
        return
    is_one_behind = request.member_epoch == current.previous_epoch and request.member_epoch < current.epoch
    if not (is_one_behind and reported is not None and current.assigned.keys() >= flattened(reported)):
        message = f"The member's epoch is {current.epoch}, not {request.member_epoch}. It must join again."
        raise KafkaError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _updated(metadata: ConsumerGroupMemberMetadataValue, beat: Heartbeat) -> ConsumerGroupMemberMetadataValue:
    """A null field is unchanged."""
    request, names = beat.request, beat.request.subscribed_topic_names
    given = {
        "instance_id": request.instance_id,
        "rack_id": request.rack_id,
        "client_id": beat.client_id,
        "client_host": beat.client_host,
        "subscribed_topic_names": names and sorted(set(names)),
        "subscribed_topic_regex": request.subscribed_topic_regex,
        "server_assignor": request.server_assignor,
    }
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT:
        metadata = replace(metadata, rebalance_timeout_ms=request.rebalance_timeout_ms)
    return replace(metadata, **{name: value for name, value in given.items() if value is not None})


def _match_again(
    step: Step, group: ConsumerGroup, regex: str, beat: Heartbeat, context: GroupContext
) -> dict[str, frozenset[str]]:
    """What the expression matches, if that is news."""
    if not regex or (regex not in group.outdated and step.monotonic_ms < group.matched_until_ms.get(regex, 0)):
        return {}
    is_match = matcher(regex)
    names = frozenset(topic.name for topic in context.topics if is_match(topic.name))
    names = frozenset(filter(beat.may_describe, names))
    group.matched_until_ms[regex] = step.monotonic_ms + context.config.group_consumer_regex_refresh_interval_ms
    return {} if names == group.matches.get(regex) else {regex: names}


def _changes_assignor(
    group: ConsumerGroup, old: ConsumerGroupMemberMetadataValue, new: ConsumerGroupMemberMetadataValue
) -> bool:
    if old.server_assignor == new.server_assignor:
        return False
    votes = group.assignor_votes - Counter([old.server_assignor]) + Counter([new.server_assignor])
    return group.elect_assignor(votes) != group.protocol_name


def _update_matches(
    step: Step,
    group: ConsumerGroup,
    subscriptions: Collection[Subscription],
    new_matches: dict[str, frozenset[str]],
    topics: KnownTopics,
) -> int:
    """Stores the matches of just these subscriptions, and returns the hash of their topics."""
    in_use = {subscription.regex for subscription in subscriptions}
    step.records += [group.matches_record(regex, None) for regex in group.matches if regex not in in_use]
    step.records += [group.matches_record(regex, names, step.wall_ms) for regex, names in new_matches.items()]
    return hash_topics(subscriptions, group.matches | new_matches, topics)


def _raise_epoch(
    step: Step, group: ConsumerGroup, topics_hash: int, cause: Cause, member_id: str | None = None
) -> None:
    step.records.append(group.epoch_record(group.generation + 1, topics_hash))
    if group.state in (GroupState.STABLE, GroupState.EMPTY):
        step.events_once_stored.append(RebalanceStarted(group.group_id, cause, member_id))


def _inherit(step: Step, group: ConsumerGroup, predecessor: Member, member_id: str) -> None:
    step.records.append(group.target_record(member_id, predecessor.target))
    step.records.append(group.current_record(member_id, predecessor.current))
    replaced = StaticMemberReplaced(group.group_id, predecessor.instance_id or "", predecessor.member_id, member_id)
    step.events_once_stored.append(replaced)


def _erase_member(step: Step, group: ConsumerGroup, member: Member) -> None:
    for record_of in (group.current_record, group.target_record, group.metadata_record):
        step.records.append(record_of(member.member_id, None))
    step.cancel(group.timer(TimerKind.SESSION, member.member_id))
    step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))
