"""The first step of a heartbeat: who is in the group, and what each subscribes to. Any change raises the epoch."""

from collections import Counter
from collections.abc import Callable, Collection

import msgspec

from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import NO_METADATA, Member, Subscription, flattened, subscription_in
from kbroker.groups.consumer.subscribing import check_escapes, hash_topics, matcher
from kbroker.groups.epochs import membership
from kbroker.groups.events import Cause, TopicsChecked
from kbroker.groups.group import GroupContext, KnownTopics
from kbroker.groups.step import Step
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.consumer_group_records import ClassicMemberMetadata, ConsumerGroupMemberMetadataValue


class Heartbeat(msgspec.Struct, frozen=True):
    request: ConsumerGroupHeartbeatRequest
    client_id: str
    client_host: str
    may_describe: Callable[[str], bool]
    """An expression matches only the topics that its sender may know of."""
    classic: ClassicMemberMetadata | None = None
    """If it stands for the request of a classic member."""


def admit(step: Step, group: ConsumerGroup, beat: Heartbeat, context: GroupContext) -> bool:
    """Returns whether the sender's subscription has changed."""
    return update(step, group, _sender(group, beat.request, context.config.group_consumer_max_size), beat, context)


def update(step: Step, group: ConsumerGroup, known: Member | None, beat: Heartbeat, context: GroupContext) -> bool:
    """As `admit`, given the member that the sender is or succeeds."""
    request = beat.request
    old_metadata, before = (known.metadata, known.subscription) if known else (NO_METADATA, Subscription())
    metadata = _updated(old_metadata, beat)
    after = before if metadata == old_metadata else subscription_in(metadata)
    if after.regex != before.regex:
        check_escapes(after.regex)
    new_matches = _match_again(step, group, after.regex, beat, context)
    membership.store_sender(step, group, request, known, metadata)

    is_outdated = "" in group.outdated or after.regex in group.outdated
    group.outdated -= {"", after.regex}
    has_changed = after != before or _changes_assignor(group, old_metadata, metadata)
    if has_changed or is_outdated or new_matches:
        topics_hash = group.topics_hash
        # Most newcomers subscribe as the others do.
        if known or is_outdated or new_matches or after not in group.subscriptions:
            subscriptions = group.subscriptions - Counter([before] if known else []) + Counter([after])
            topics_hash = _update_matches(step, group, subscriptions, new_matches, context.topics)
        record = group.epoch_record(group.generation + 1, topics_hash)
        if has_changed:
            cause = Cause.METADATA_CHANGED if known else Cause.MEMBER_JOINED
            membership.raise_epoch(step, group, record, cause, request.member_id)
        elif new_matches or topics_hash != group.topics_hash:
            membership.raise_epoch(step, group, record, Cause.TOPICS_CHANGED)
        else:
            step.events.append(TopicsChecked(group.group_id))
    return after != before


def remove(step: Step, group: ConsumerGroup, leavers: Collection[Member], cause: Cause, topics: KnownTopics) -> None:
    remaining = group.subscriptions - Counter(member.subscription for member in leavers)
    topics_hash = _update_matches(step, group, remaining, {}, topics)
    membership.remove(step, group, leavers, cause, group.epoch_record(group.generation + 1, topics_hash))


def _sender(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, max_size: int) -> Member | None:
    membership.check_room(group, request, max_size)
    member, reported = membership.find_sender(group, request), request.topic_partitions
    if member and request.member_epoch != member.current.epoch:
        membership.check_epoch(member, request.member_epoch, None if reported is None else flattened(reported))
    return member


def _updated(metadata: ConsumerGroupMemberMetadataValue, beat: Heartbeat) -> ConsumerGroupMemberMetadataValue:
    request, names = beat.request, beat.request.subscribed_topic_names
    return membership.updated(
        msgspec.structs.replace(metadata, classic_member_metadata=beat.classic),
        request,
        client_id=beat.client_id,
        client_host=beat.client_host,
        subscribed_topic_names=names and sorted(set(names)),
        subscribed_topic_regex=request.subscribed_topic_regex,
        server_assignor=request.server_assignor,
    )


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
