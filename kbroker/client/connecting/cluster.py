"""Which broker a request goes to, and trying again when that changes.

While Metadata names one broker, everything goes to the address that was given, never to the advertised one: they are
the same broker, and a wrong advertised address then cannot get in the way of looking at it. Once it has named several,
requests go to leaders, coordinators and the controller, and a broker that is lost is a reason to ask again.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from kbroker.client.connecting.connection import DEFAULT_TIMEOUT_S, Address, Connection
from kbroker.client.errors import ClientError, ConnectionFailed, Refused, Unreachable, check
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponse
from kbroker_protocol.schema import Request, ResponseT
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.client.connecting.security import ClientSecurity

T = TypeVar("T")

# What Apache Kafka answers while it starts, sets up a new topic, or moves a leader.
_NOT_YET = frozenset(
    {
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.OFFSET_NOT_AVAILABLE,
    }
)
# What passes where another broker can take over.
_NOT_YET_IN_A_CLUSTER = _NOT_YET | {
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.REPLICA_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.NOT_CONTROLLER,
    ErrorCode.KAFKA_STORAGE_ERROR,
}
_RETRY_PAUSE_S = 0.05
# A broker that hangs may use only this much of the time-out, so that there is time left to ask its successor.
_SHARE_OF_ONE_BROKER = 1 / 3
_SECOND_OPINION_AFTER_S = 2.0


class NoLeader(Refused):
    def __init__(self, place: TopicPartition, replicas: Sequence[int]) -> None:
        holders = f" (broker {' or '.join(map(str, replicas))})" if replicas else ""
        super().__init__(
            ErrorCode.LEADER_NOT_AVAILABLE,
            f"use partition {place.partition} of topic '{place.topic}'",
            f"it has no leader, because no replica that is in sync is running; start one{holders}",
        )


class ClusterConnection:
    """Raises only ClientError. `timeout_s` bounds each wait for a broker, and each spell of retries.

    Whatever picks a broker belongs inside `retrying`, which forgets the leaders and coordinators after a failure.
    """

    def __init__(
        self, addresses: str, timeout_s: float = DEFAULT_TIMEOUT_S, security: "ClientSecurity | None" = None
    ) -> None:
        """`addresses` may be a list with commas, of which the first that answers is taken."""
        try:
            self._given = Address.parse_list(addresses)
        except ValueError as error:
            raise ClientError(str(error)) from None
        self.timeout_s = timeout_s
        self.address = self._given[0]
        """Of the broker that is asked whatever any broker can answer."""
        self.has_several_brokers = False
        """Stays true when all but one have died, since the one at the given address may be among them."""
        self._security = security
        self._connections: dict[Address, Connection] = {}
        self._brokers: dict[int, Address] = {}
        self._leaders: dict[TopicPartition, tuple[int, list[int]]] = {}
        self._coordinators: dict[str, Address] = {}
        self._is_retrying = False
        try:
            self.metadata = self.look_up([])
            """The latest, for its brokers and its controller."""
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._connections.values():
            connection.close()

    @property
    def timeout_ms(self) -> int:
        """For a request's own time-out. In a cluster, the broker gives up a little before we give up on it."""
        return int(self._patience_s * (900 if self.has_several_brokers else 1000))

    def look_up(self, topics: Iterable[str] | None) -> MetadataResponse:
        """These topics, or all. None is created."""
        asked = None if topics is None else [MetadataRequestTopic(name=name) for name in topics]
        self.metadata = self.ask(MetadataRequest(asked, allow_auto_topic_creation=False))
        self._brokers |= {broker.node_id: Address(broker.host, broker.port) for broker in self.metadata.brokers}
        self.has_several_brokers |= len(self.metadata.brokers) > 1
        for topic in self.metadata.topics:
            for partition in topic.partitions:
                place = TopicPartition(topic.name or "", partition.partition_index)
                self._leaders[place] = partition.leader_id, partition.replica_nodes
        return self.metadata

    def ask(self, request: Request[ResponseT]) -> ResponseT:
        """Of any broker that answers, so the request must be harmless to repeat."""
        failures = []
        for address in self._known_addresses():
            try:
                response = self._at(address).call(request)
            except ConnectionFailed as error:
                failures.append(error)
            else:
                self.address = address
                return response
        if len(failures) > 1:
            raise ConnectionFailed(f"none of the {len(failures)} known brokers answers: {failures[0]}")
        raise failures[0]

    def leader(self, place: TopicPartition) -> Connection:
        if place not in self._leaders:
            self.look_up([place.topic])
        leader_id, replicas = self._leaders.get(place, (None, []))
        if leader_id is None:
            raise Refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"find the leader of topic '{place.topic}'")
        if leader_id not in self._brokers:
            raise NoLeader(place, replicas)
        return self.broker(leader_id)

    def is_leaderless(self, place: TopicPartition) -> bool:
        """As of the last look at its topic."""
        return place in self._leaders and self._leaders[place][0] < 0

    def by_leader(
        self, places: Iterable[TopicPartition], *, skip_leaderless: bool = False
    ) -> dict[Connection, list[TopicPartition]]:
        """Each leader's partitions keep their order."""
        led = defaultdict(list)
        for place in places:
            try:
                leader = self.leader(place)
            except NoLeader:
                if not skip_leaderless:
                    raise
            else:
                led[leader].append(place)
        return led

    def coordinator(self, group: str) -> Connection:
        if not self.has_several_brokers:
            return self._at(self.address)
        if group not in self._coordinators:
            found = self.ask(FindCoordinatorRequest(key=group))
            is_missing = found.error_code == ErrorCode.COORDINATOR_NOT_AVAILABLE
            reason = "too few of the brokers that hold __consumer_offsets are running" if is_missing else None
            check(found.error_code, f"find the coordinator of group '{group}'", reason)
            self._coordinators[group] = Address(found.host, found.port)
        return self._at(self._coordinators[group])

    def controller(self) -> Connection:
        return self.broker(self.metadata.controller_id)

    def every_broker(self) -> list[Connection]:
        """For what each broker knows only its own part of."""
        if not self.has_several_brokers:
            return [self._at(self.address)]
        return [self.broker(broker.node_id) for broker in self.metadata.brokers]

    def broker(self, node_id: int) -> Connection:
        return self._at(self._brokers.get(node_id, self.address) if self.has_several_brokers else self.address)

    def retrying(self, attempt: Callable[[], T], on_lost: Callable[[ClientError], None] | None = None) -> T:
        """Repeats `attempt` while it is refused with "not yet", or in a cluster loses its broker.

        With `on_lost`, a single broker is waited for too, and it is told of the first lost connection.
        A call inside another leaves the repeating to the outer one, so that time-outs do not add up.
        """
        if self._is_retrying:
            return attempt()
        self._is_retrying = True
        try:
            return self._repeat(attempt, on_lost)
        finally:
            self._is_retrying = False

    def change(self, pick: Callable[[], Connection], send: Callable[[Connection], None], done: ErrorCode) -> None:
        """For a request that is refused with `done` the second time. After a try in doubt, that is a success."""
        if not self.has_several_brokers:
            return send(pick())
        in_doubt = False

        def attempt() -> None:
            nonlocal in_doubt
            broker = pick()
            broker.reopen_if_closed()
            try:
                send(broker)
            except (ConnectionFailed, Refused) as error:
                code = error.code if isinstance(error, Refused) else None
                if in_doubt and code == done:
                    return
                in_doubt |= code in (None, ErrorCode.REQUEST_TIMED_OUT, ErrorCode.NOT_COORDINATOR)
                raise

        return self.retrying(attempt)

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        """Apache Kafka acknowledges a change a moment before it shows, and the next command must see it."""
        deadline = time.monotonic() + self.timeout_s
        while not condition():
            if time.monotonic() > deadline:
                raise ClientError(f"waited {self.timeout_s:g} s for {what}")
            time.sleep(_RETRY_PAUSE_S)

    def _repeat(self, attempt: Callable[[], T], on_lost: Callable[[ClientError], None] | None) -> T:
        trusted_since = time.monotonic()
        deadline = trusted_since + self.timeout_s
        has_failed = has_lost = False
        while True:
            try:
                if has_failed:
                    self._leaders.clear()
                    self._coordinators.clear()
                    self.look_up([])
                return attempt()
            except Refused as error:
                passing = _NOT_YET_IN_A_CLUSTER if self.has_several_brokers else _NOT_YET
                if error.code not in passing or time.monotonic() > deadline:
                    raise
            except ConnectionFailed as error:
                if on_lost and not has_lost:
                    on_lost(error)
                    deadline = time.monotonic() + self.timeout_s
                has_lost = True
                if not (self.has_several_brokers or on_lost) or time.monotonic() > deadline:
                    raise
            has_failed = True
            if self.has_several_brokers and time.monotonic() - trusted_since > _SECOND_OPINION_AFTER_S:
                # A broker that is cut off from the others goes on naming the leaders that it last knew.
                self._turn_to_the_next_broker()
                trusted_since = time.monotonic()
            time.sleep(_RETRY_PAUSE_S)

    def _turn_to_the_next_broker(self) -> None:
        ring = [Address(broker.host, broker.port) for broker in self.metadata.brokers] or [self.address]
        self.address = ring[(ring.index(self.address) + 1) % len(ring) if self.address in ring else 0]

    def _known_addresses(self) -> list[Address]:
        advertised = self._brokers.values() if self.has_several_brokers else ()
        return list(dict.fromkeys([self.address, *advertised, *self._given]))

    @property
    def _patience_s(self) -> float:
        has_a_choice = self.has_several_brokers if self._brokers else len(self._given) > 1
        return self.timeout_s * (_SHARE_OF_ONE_BROKER if has_a_choice else 1)

    def _at(self, address: Address) -> Connection:
        if (connection := self._connections.get(address)) is None:
            connection = self._connections[address] = Connection(address, self._security)
        connection.timeout_s = self._patience_s
        if not connection.is_open:
            try:
                connection.open()
            except Unreachable as error:
                if not self.has_several_brokers:
                    raise
                raise ConnectionFailed(
                    f"cannot reach the broker at {address} ({error.reason}); "
                    "check that it runs, and that its advertised.listeners can be reached from here"
                ) from None
        return connection
