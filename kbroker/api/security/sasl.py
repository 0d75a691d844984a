"""SaslHandshake and SaslAuthenticate, which drive the connection's `Login`."""

from functools import partial
from typing import TYPE_CHECKING

from kbroker.api.dispatch.access import anyone
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Parked, handles
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse

if TYPE_CHECKING:
    from kbroker.broker.login import Login


def _login_of(call: Call) -> "Login":
    if call.session.login is None:
        raise KafkaError(ErrorCode.ILLEGAL_SASL_STATE, f"The listener {call.session.listener_name} takes no login.")
    return call.session.login


def _refuse_handshake(call: Call, request: SaslHandshakeRequest, error: KafkaError) -> SaslHandshakeResponse:
    login = call.session.login
    is_offer_wanted = error.code == ErrorCode.UNSUPPORTED_SASL_MECHANISM
    return SaslHandshakeResponse(error.code, list(login.mechanisms) if login and is_offer_wanted else [])


@handles(SaslHandshakeRequest, versions=range(2), access=anyone, refuse=_refuse_handshake)
def sasl_handshake(call: Call, request: SaslHandshakeRequest) -> SaslHandshakeResponse:
    login = _login_of(call)
    login.begin(request.mechanism, has_bare_tokens=call.version == 0)
    return SaslHandshakeResponse(mechanisms=list(login.mechanisms))


@handles(
    SaslAuthenticateRequest,
    versions=range(3),
    access=anyone,
    refuse=lambda call, request, error: SaslAuthenticateResponse(error.code, error.message),
)
def sasl_authenticate(
    call: Call, request: SaslAuthenticateRequest
) -> SaslAuthenticateResponse | Parked[SaslAuthenticateResponse]:
    login = _login_of(call)
    answer = partial(_answer, login, request.auth_bytes)
    return Parked(ready, answer) if (ready := login.when_ready_for(request.auth_bytes)) else answer()


def _answer(login: "Login", clients_token: bytes) -> SaslAuthenticateResponse:
    token = login.answer(clients_token)
    return SaslAuthenticateResponse(auth_bytes=token, session_lifetime_ms=login.lifetime_ms if login.is_valid else 0)
