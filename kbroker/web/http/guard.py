"""Who may call. The console mostly has no token, and any page in the user's browser can address its port.

A page that has pointed its own name at this machine is known by `Host`, and one that calls from elsewhere by `Origin`.
"""

import hmac
import ipaddress
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web

from kbroker.control.wording import quoted
from kbroker.web.http.exchange import Refusal

# Were a record ever to become markup, it could still run no script and load nothing.
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_WAY_OUT = "To allow it, start the broker with --console-allow-host NAME, or set KBROKER_CONSOLE_ALLOW_HOSTS."


def check_caller(request: web.Request, allowed_hosts: frozenset[str], site: str) -> None:
    host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
    name = _host_name(f"//{host}")
    if not (name == "localhost" or name in allowed_hosts or _is_ip_address(name)):
        raise Refusal(HTTPStatus.FORBIDDEN, f"The {site} does not answer to the host {quoted(host)}. {_WAY_OUT}")
    if origin not in (None, f"{request.scheme}://{host}") and _host_name(origin or "") not in allowed_hosts:
        raise Refusal(
            HTTPStatus.FORBIDDEN, f"The {site} does not accept requests from pages at {quoted(origin)}. {_WAY_OUT}"
        )


def check_token(request: web.Request, token: str | None) -> None:
    """The page itself holds no data, and has to load before it can present a token."""
    if token is None or request.path in ("/", "/health") or request.path.startswith("/static/"):
        return
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        cause = "This needs the console's token, in the header `Authorization: Bearer TOKEN`."
        raise Refusal(HTTPStatus.UNAUTHORIZED, cause)
    if not (given.isascii() and hmac.compare_digest(given.strip(), token)):
        raise Refusal(HTTPStatus.UNAUTHORIZED, "That is not the console's token.")


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
