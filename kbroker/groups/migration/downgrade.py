"""Turns a consumer group back into a classic group, once only classic members are left in it."""

from collections.abc import Collection
from functools import partial

from kbroker.config import BrokerConfig
from kbroker.groups.classic import rebalance
from kbroker.groups.classic.group import ClassicGroup
from kbroker.groups.classic.group import Member as ClassicMember
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member
from kbroker.groups.epochs.group import GroupState
from kbroker.groups.epochs.membership import erase_member
from kbroker.groups.events import GroupConverted
from kbroker.groups.group import CONSUMER_PROTOCOL, GroupRules
from kbroker.groups.migration import embedded
from kbroker.groups.records import GroupKind
from kbroker.groups.step import Step
from kbroker_protocol.messages.consumer_group_records import ClassicMemberMetadata


def is_due(group: ConsumerGroup, leavers: Collection[Member], config: BrokerConfig) -> bool:
    remaining_count = len(group.members) - len(leavers)
    is_all_classic = group.classic_count - sum(leaver.is_classic for leaver in leavers) == remaining_count
    has_room = 0 < remaining_count <= config.group_max_size
    return is_all_classic and has_room and config.group_consumer_migration_policy.allows_downgrade


def convert(step: Step, group: ConsumerGroup, leaver_ids: Collection[str], rules: GroupRules[ConsumerGroup]) -> str:
    """Returns the classic group's protocol. It rebalances, unless it has lost nobody and each member has its target."""
    classic = ClassicGroup(group.group_id, generation=group.generation, protocol_type=CONSUMER_PROTOCOL)
    classic.state_changed_wall_ms = step.wall_ms
    for member_id, member in group.members.items():
        if member_id not in leaver_ids and (stored := member.metadata.classic_member_metadata):
            classic.members[member_id] = _classic_form(member, stored)
    classic.protocol_name = classic.elect_protocol()
    for member_id, kept in classic.members.items():
        # Not its target: an upgrade may come before the rebalance, and must know what the member is reading.
        held = group.members[member_id].current.held
        kept.assignment = embedded.write_assignment(held, classic.subscription_of(kept), rules.context.topics)
    if not leaver_ids and group.state is GroupState.STABLE:
        classic.leader_id = next(iter(classic.members))

    for member in group.members.values():
        erase_member(step, group, member)
    step.records += [group.matches_record(regex, None) for regex in group.matches]
    rules.erase(step, group)
    step.records.append(classic.to_record())
    step.events_once_stored.append(GroupConverted(group.group_id, GroupKind.CLASSIC))
    step.once_applied[group.group_id] = partial(_hand_over, step, classic, rules.context.config)
    return classic.protocol_name


def _classic_form(member: Member, stored: ClassicMemberMetadata) -> ClassicMember:
    return ClassicMember(
        member_id=member.member_id,
        instance_id=member.instance_id,
        client_id=member.client_id,
        client_host=member.client_host,
        session_timeout_ms=stored.session_timeout_ms,
        rebalance_timeout_ms=member.metadata.rebalance_timeout_ms,
        protocols={protocol.name: protocol.metadata for protocol in stored.supported_protocols},
    )


def _hand_over(step: Step, planned: ClassicGroup, config: BrokerConfig, group: ClassicGroup) -> None:
    group.members = planned.members  # the record holds only one of each member's protocols
    rebalance.resume(step, group, config)
