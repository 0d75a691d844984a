"""The keys of an issuer of OAuth tokens, kept fresh in the background.

Only a login whose token names an unknown key waits for a fetch. Keys that were fetched stay until a fetch succeeds.
"""

import asyncio
import logging
import ssl
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import aiohttp
import jwt

from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker.config import ConfigError
from kbroker.config.listener_security import SignedTokenSettings
from kbroker.config.text_file import read_text
from kbroker.security.sasl import LoggedIn, LoginFailed
from kbroker.security.sasl.oauthbearer import parts_of, read_greeting
from kbroker.security.sasl.signed_tokens import keys_for, read_keys, validate_signed
from kbroker.tls.contexts import client_context
from kbroker.tls.stores import read_identity, read_trusted

logger = logging.getLogger(__name__)

_TIMEOUT_S = 10
_MAX_DOCUMENT_BYTES = 2**20
_SHORTEST_PAUSE_MS = 50
# Anyone can name an unknown key, and must not be able to flood the issuer that way.
_SHORTEST_PAUSE_FOR_A_LOGIN_MS = 1000


class TokenIssuer:
    def __init__(self, settings: SignedTokenSettings, clock: Clock, timers: Timers) -> None:
        """A file must be there now. A server may come up later. Raises ConfigError."""
        self._settings, self._clock, self._timers = settings, clock, timers
        self._url = urlsplit(settings.jwks_url or "")
        self._keys: list[jwt.PyJWK] = []
        self._waiting: set[asyncio.Future[None]] = set()
        self._fetch: asyncio.Task[None] | None = None
        self._last_fetch_ms = clock.monotonic_ms()
        self._backoff_ms = 0
        self._problem = ""
        self._tls: ssl.SSLContext | None = None
        if self._url.scheme == "https":
            stores = settings.stores
            self._tls = client_context(read_identity(stores), read_trusted(stores), checks_host=settings.checks_host)
        if self._url.scheme == "file":
            try:
                self._keys = self._read_file()
            except ValueError as error:
                raise ConfigError(self._explain(error)) from None
            self._fetch_in(settings.jwks_refresh_ms)
        else:
            self._start_fetch()

    def validate(self, token: str) -> LoggedIn:
        """Raises LoginFailed."""
        return validate_signed(token, self._keys, self._settings, self._clock.wall_ms())

    def when_ready_for(self, greeting: str) -> asyncio.Future[None] | None:
        """None if the token can be judged now. Otherwise the issuer may have a new key, and is asked."""
        try:
            header, _, signature = parts_of(read_greeting(greeting)[0])
        except LoginFailed:
            return None
        if not signature or keys_for(header, self._keys):
            return None
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.add(waiter)
        waiter.add_done_callback(self._waiting.discard)
        if self._fetch is None:
            due_ms = min(self._due_ms, self._last_fetch_ms + _SHORTEST_PAUSE_FOR_A_LOGIN_MS)
            self._timers.set(self, due_ms, self._start_fetch)
        return waiter

    async def close(self) -> None:
        self._timers.cancel(self)
        if self._fetch:
            self._fetch.cancel()
            await asyncio.wait([self._fetch])

    def _fetch_in(self, pause_ms: int) -> None:
        self._due_ms: int = self._clock.monotonic_ms() + max(pause_ms, _SHORTEST_PAUSE_MS)
        self._timers.set(self, self._due_ms, self._start_fetch)

    def _start_fetch(self) -> None:
        self._last_fetch_ms = self._clock.monotonic_ms()
        self._fetch = asyncio.create_task(self._refresh())

    async def _refresh(self) -> None:
        settings = self._settings
        try:
            self._keys = await (asyncio.to_thread(self._read_file) if self._url.scheme == "file" else self._download())
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if (problem := self._explain(error)) != self._problem:
                meanwhile = "the earlier keys stay in use" if self._keys else "no token is accepted"
                logger.warning("%s; until a later try succeeds, %s", problem, meanwhile)
            self._problem = problem
            doubled_ms = max(2 * self._backoff_ms, settings.jwks_retry_backoff_ms)
            self._backoff_ms = min(doubled_ms, settings.jwks_retry_backoff_max_ms)
            self._fetch_in(self._backoff_ms)
        else:
            if self._problem:
                logger.info("the issuer's keys can be fetched again")
            self._problem, self._backoff_ms = "", 0
            self._fetch_in(settings.jwks_refresh_ms)
        self._fetch = None
        for waiter in list(self._waiting):
            if not waiter.done():
                waiter.set_result(None)

    def _read_file(self) -> list[jwt.PyJWK]:
        return read_keys(read_text(Path(url2pathname(self._url.path))), may_hold_secrets=True)

    async def _download(self) -> list[jwt.PyJWK]:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as session,
            session.get(self._url.geturl(), ssl=self._tls or True) as response,
        ):
            if not response.ok:
                raise ValueError(f"it answered {response.status}")
            if self._tls and any(hop.url.scheme != "https" for hop in (*response.history, response)):
                raise ValueError("it redirects from HTTPS to plain HTTP")
            document = b""
            async for chunk in response.content.iter_any():
                if len(document := document + chunk) > _MAX_DOCUMENT_BYTES:
                    raise ValueError(f"its answer is longer than {_MAX_DOCUMENT_BYTES} bytes")
        return read_keys(document, may_hold_secrets=False)

    def _explain(self, error: Exception) -> str:
        place = self._url._replace(netloc=self._url.netloc.rpartition("@")[2]).geturl()  # without any password
        cause = f"it did not answer within {_TIMEOUT_S} s" if isinstance(error, TimeoutError) else error
        return f"cannot get the issuer's keys from {place}: {cause}"
