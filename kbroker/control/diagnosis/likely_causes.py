"""Why a test failed: the broker's hints, and those that make sense only for a test. It outlasts a restart."""

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import FaultFired
from kbroker.control.diagnosis.hints import Hints, no_client_hint
from kbroker.control.diagnosis.timeline import error_codes
from kbroker.control.topics.partitions import describe_topics
from kbroker.control.wording import quoted
from kbroker.events import ErrorAnswered, EventBus
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey


class LikelyCauses:
    def __init__(self) -> None:
        self.last_read: str | None = None
        """A topic. An earlier read that found nothing was what the test expected, and so was one before a wait."""
        self._evidence: list[str] = []
        self._misdating_client: str | None = None
        self._is_misdating_injected = False
        self._has_had_clients = False

    def listen(self, events: EventBus) -> None:
        """For each start of the broker."""
        events.subscribe(FaultFired, self._on_fault)
        events.subscribe(ErrorAnswered, self._on_error)

    def gather(self, cluster: Cluster, hints: Hints) -> None:
        """While the broker runs. What it finds is kept, for a test that fails while the broker is down."""
        texts = {hint.subject: hint.text for hint in hints.current()}
        if (name := self.last_read) is not None and cluster.topics.find(name) is None:
            missing = f"the test last read {quoted(name)}, and no topic has that name; {describe_topics(cluster)}"
            texts.setdefault(("near miss", name), missing)
        self._evidence = list(texts.values())
        self._has_had_clients |= hints.has_had_clients

    def texts(self, awaited_at: str | None) -> list[str]:
        """`awaited_at` is the broker's address, if the failure could come from the lack of any client."""
        causes = list(self._evidence)
        if self._misdating_client is not None:
            causes.append(
                f"client {quoted(self._misdating_client)} was refused with INVALID_TIMESTAMP; the broker keeps the "
                "real time, so if the test moves the client's clock ahead, raise log.message.timestamp.after.max.ms"
            )
        if awaited_at and not self._has_had_clients:
            causes.append(no_client_hint(awaited_at))
        return causes

    def forget(self) -> None:
        self._evidence, self._is_misdating_injected = [], False
        self.last_read = self._misdating_client = None

    def _on_fault(self, fired: FaultFired) -> None:
        self._is_misdating_injected |= fired.rule.code is ErrorCode.INVALID_TIMESTAMP

    def _on_error(self, event: ErrorAnswered) -> None:
        could_be_misdated = event.api_key == ApiKey.PRODUCE and not self._is_misdating_injected
        if could_be_misdated and ErrorCode.INVALID_TIMESTAMP in error_codes(event.response):
            self._misdating_client = event.client_id
