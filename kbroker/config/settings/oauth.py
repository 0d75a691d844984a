"""How OAUTHBEARER checks signed tokens. Each may be given for one listener, after `listener.name.<name>.`."""

from kbroker.config.setting import HOUR_MS, Setting
from kbroker.config.value_types import Boolean, Int, ListOf, Long, OrUnset, Text


class _Url(Text):
    def parse(self, value: object) -> str:
        from urllib.parse import urlsplit

        urlsplit(url := super().parse(value))  # it refuses a malformed host
        return url


ENDPOINT_URL = _Url("an http:, https: or file: URL", r"https?://[^\s/?#]+\S*|file:.+")


class OAuthSettings:
    """Signed OAuth tokens"""

    jwks_url = Setting(
        "sasl.oauthbearer.jwks.endpoint.url",
        OrUnset(ENDPOINT_URL),
        None,
        "Where the issuer publishes its keys. If set, OAUTHBEARER accepts only tokens that one of them has signed.",
    )
    jwks_refresh_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.refresh.ms", Long(at_least=0), HOUR_MS, "How often the keys are fetched again."
    )
    jwks_retry_backoff_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms",
        Long(at_least=0),
        100,
        "The wait after a failed fetch of the keys. It doubles with each failure.",
    )
    jwks_retry_backoff_max_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms",
        Long(at_least=0),
        10_000,
        "The longest wait after a failed fetch of the keys.",
    )
    expected_audience = Setting(
        "sasl.oauthbearer.expected.audience",
        ListOf(Text()),
        "",
        "A token's `aud` must hold one of these. If none is set, a token that has an `aud` is refused.",
    )
    expected_issuer = Setting(
        "sasl.oauthbearer.expected.issuer", OrUnset(Text()), None, "If set, a token's `iss` must be exactly this."
    )
    allow_unverified_audience = Setting(
        "sasl.oauthbearer.allow.unverified.audience", Boolean(), False, "If no audience is expected, accept any."
    )
    allow_unverified_issuer = Setting(
        "sasl.oauthbearer.allow.unverified.issuer", Boolean(), False, "If no issuer is expected, do not warn of that."
    )
    clock_skew_s = Setting(
        "sasl.oauthbearer.clock.skew.seconds", Int(), 30, "How far the issuer's clock may differ from the broker's."
    )
    sub_claim_name = Setting("sasl.oauthbearer.sub.claim.name", Text(), "sub", "The claim that names the user.")
    scope_claim_name = Setting(
        "sasl.oauthbearer.scope.claim.name",
        Text(),
        "scope",
        "The claim that holds the scopes. They grant nothing, but none may be blank or repeated.",
    )
