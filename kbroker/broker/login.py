"""One connection's SASL login, and each later one that renews it. A failure is final: the connection is then closed."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.config.listener_security import MechanismSettings
from kbroker.config.settings.sasl import Mechanism
from kbroker.security.sasl import Exchange, LoggedIn, LoginFailed
from kbroker.security.sasl.oauthbearer import oauthbearer, validate_unsigned
from kbroker.security.sasl.plain import plain
from kbroker.security.sasl.scram import Scram, scram
from kbroker_protocol.errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from kbroker.broker.token_issuer import TokenIssuer


class Stage(Enum):
    HANDSHAKE = auto()
    TOKENS = auto()
    BARE_TOKENS = auto()
    """After a handshake of version 0, a frame is a token and nothing else."""
    DONE = auto()
    FAILED = auto()


class Login:
    def __init__(
        self,
        cluster: Cluster,
        mechanisms: Mapping[str, MechanismSettings],
        issuer: "TokenIssuer | None",
        on_success: Callable[[str], None],
    ) -> None:
        """`issuer` is None unless the listener takes signed tokens. `on_success` is given the user's name."""
        self.mechanisms = mechanisms
        self.stage = Stage.HANDSHAKE
        self.failure = ""
        """Why it failed, for the log."""
        self.lifetime_ms = 0
        """How long the latest login lasts, or 0 for ever."""
        self._cluster = cluster
        self._issuer = issuer
        self._on_success = on_success
        self._user: str | None = None
        self._deadline_ms: int | None = None

    @property
    def is_valid(self) -> bool:
        deadline_ms = self._deadline_ms
        return self.stage is Stage.DONE and (deadline_ms is None or self._cluster.clock.monotonic_ms() <= deadline_ms)

    def begin(self, mechanism: str, *, has_bare_tokens: bool) -> None:
        """Raises KafkaError."""
        if self.stage is Stage.DONE and self._deadline_ms is None:
            raise KafkaError(ErrorCode.ILLEGAL_SASL_STATE)
        if self.stage not in (Stage.HANDSHAKE, Stage.DONE):
            raise self._fail(ErrorCode.ILLEGAL_SASL_STATE, "it sent a second SASL handshake in the middle of a login")
        if mechanism not in self.mechanisms:
            cause = f"it asked for the SASL mechanism {mechanism[:40]!r}, and this listener offers"
            raise self._fail(ErrorCode.UNSUPPORTED_SASL_MECHANISM, f"{cause} {', '.join(self.mechanisms)}")
        self._mechanism = mechanism
        self._exchange = self._open_exchange()
        next(self._exchange)
        self.stage = Stage.BARE_TOKENS if has_bare_tokens else Stage.TOKENS

    def when_ready_for(self, token: bytes | memoryview) -> asyncio.Future[None] | None:
        """What to wait for before `answer`, if anything."""
        if self._issuer and self.stage is not Stage.DONE and self._mechanism == Mechanism.OAUTHBEARER:
            return self._issuer.when_ready_for(str(token, "utf-8", "replace"))
        return None

    def answer(self, token: bytes | memoryview) -> bytes:
        """The broker's next token. Raises KafkaError."""
        if self.stage is Stage.DONE:
            raise KafkaError(ErrorCode.ILLEGAL_SASL_STATE, "This connection has already logged in.")
        try:
            try:
                return self._exchange.send(str(token, "utf-8", "replace"))
            except StopIteration as end:
                return self._succeed(end.value)
        except LoginFailed as failure:
            cause = f"its {self._mechanism} login failed: {failure.cause}"
            raise self._fail(ErrorCode.SASL_AUTHENTICATION_FAILED, cause, failure.told) from None

    def give_up(self, cause: str) -> None:
        self.stage, self.failure = Stage.FAILED, cause

    def _open_exchange(self) -> Exchange:
        mechanism, settings = self._mechanism, self.mechanisms[self._mechanism]
        if mechanism == Mechanism.PLAIN:
            return plain(settings.passwords)
        if mechanism == Mechanism.OAUTHBEARER:
            if settings.signed_tokens is None:
                return oauthbearer(
                    lambda token: validate_unsigned(token, settings.options, self._cluster.clock.wall_ms())
                )
            assert self._issuer
            return oauthbearer(self._issuer.validate)
        find = partial(self._cluster.scram_credentials.for_login, mechanism, settings.passwords)
        return scram(Scram(mechanism), find, secrets.token_hex(16))

    def _succeed(self, logged_in: LoggedIn) -> bytes:
        if self._user not in (None, logged_in.user):
            told = "Cannot change principals during re-authentication"
            raise LoginFailed(told, f"the connection belongs to {self._user!r}, and cannot pass to another user")
        clock, max_reauth_ms = self._cluster.clock, self.mechanisms[self._mechanism].connections_max_reauth_ms
        limits_ms = [max_reauth_ms] if max_reauth_ms > 0 else []
        if logged_in.expires_ms is not None:
            limits_ms.append(max(logged_in.expires_ms - clock.wall_ms(), 0))
        self.lifetime_ms = min(limits_ms, default=0)
        self._deadline_ms = clock.monotonic_ms() + self.lifetime_ms if limits_ms else None
        self._user, self.stage = logged_in.user, Stage.DONE
        self._on_success(logged_in.user)
        return logged_in.last_token

    def _fail(self, code: ErrorCode, cause: str, told: str | None = None) -> KafkaError:
        self.give_up(cause)
        return KafkaError(code, told)
