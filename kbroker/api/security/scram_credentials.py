"""DescribeUserScramCredentials and AlterUserScramCredentials. Each user succeeds or fails alone."""

from collections import Counter

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.config.settings.sasl import Mechanism
from kbroker.security.resources import Operation
from kbroker.security.scram_credential import MAX_ITERATIONS, MIN_ITERATIONS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import alter_user_scram_credentials as alter
from kbroker_protocol.messages import describe_user_scram_credentials as describe

_MECHANISMS = {1: Mechanism.SCRAM_SHA_256, 2: Mechanism.SCRAM_SHA_512}

_Change = alter.ScramCredentialDeletion | alter.ScramCredentialUpsertion


def _refuse_description(
    call: Call, request: describe.DescribeUserScramCredentialsRequest, error: KafkaError
) -> describe.DescribeUserScramCredentialsResponse:
    results = [describe.DescribeUserScramCredentialsResult("", error.code, error.message) for _ in request.users or ()]
    return describe.DescribeUserScramCredentialsResponse(0, error.code, error.message, results)


@handles(
    describe.DescribeUserScramCredentialsRequest,
    versions=range(1),
    access=on_cluster(Operation.DESCRIBE),
    refuse=_refuse_description,
)
def describe_user_scram_credentials(
    call: Call, request: describe.DescribeUserScramCredentialsRequest
) -> describe.DescribeUserScramCredentialsResponse:
    """No user means all of them."""
    credentials = call.cluster.scram_credentials
    response = describe.DescribeUserScramCredentialsResponse()
    for user, mentions in Counter([user.name for user in request.users or ()] or credentials.users()).items():
        result = describe.DescribeUserScramCredentialsResult(user)
        infos = [
            describe.CredentialInfo(code, credential.iterations)
            for code, mechanism in _MECHANISMS.items()
            if (credential := credentials.stored(mechanism, user))
        ]
        if mentions > 1:
            result.error_code, result.error_message = ErrorCode.DUPLICATE_RESOURCE, "The request names this user twice."
        elif not infos:
            result.error_code, result.error_message = (
                ErrorCode.RESOURCE_NOT_FOUND,
                "This user has no stored credential.",
            )
        else:
            result.credential_infos = infos
        response.results.append(result)
    return response


def _changes_by_user(request: alter.AlterUserScramCredentialsRequest) -> dict[str, list[_Change]]:
    changes: list[_Change] = [*request.deletions, *request.upsertions]
    by_user: dict[str, list[_Change]] = {}
    for change in changes:
        by_user.setdefault(change.name, []).append(change)
    return by_user


def _refuse_alteration(
    call: Call, request: alter.AlterUserScramCredentialsRequest, error: KafkaError
) -> alter.AlterUserScramCredentialsResponse:
    users = sorted(_changes_by_user(request))
    results = [alter.AlterUserScramCredentialsResult(user, error.code, error.message) for user in users]
    return alter.AlterUserScramCredentialsResponse(results=results)


@handles(
    alter.AlterUserScramCredentialsRequest,
    versions=range(1),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_alteration,
)
@paced
def alter_user_scram_credentials(
    call: Call, request: alter.AlterUserScramCredentialsRequest
) -> Steps[alter.AlterUserScramCredentialsResponse]:
    response = alter.AlterUserScramCredentialsResponse()
    for user, (change, *others) in _changes_by_user(request).items():
        yield None
        try:
            _check(call, change)
            if others:
                raise KafkaError(ErrorCode.DUPLICATE_RESOURCE, "A request may change a user only once.")
            _apply(call, change)
            response.results.append(alter.AlterUserScramCredentialsResult(user, error_message=None))
        except KafkaError as error:
            response.results.append(alter.AlterUserScramCredentialsResult(user, error.code, error.message))
    return response


def _check(call: Call, change: _Change) -> None:
    if not change.name:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "A user needs a name.")
    if change.mechanism not in _MECHANISMS:
        raise KafkaError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "The mechanism is not SCRAM-SHA-256 or SCRAM-SHA-512.")
    if isinstance(change, alter.ScramCredentialDeletion):
        if not call.cluster.scram_credentials.stored(_MECHANISMS[change.mechanism], change.name):
            raise KafkaError(ErrorCode.RESOURCE_NOT_FOUND, "This user has no stored credential for that mechanism.")
    elif not MIN_ITERATIONS <= change.iterations <= MAX_ITERATIONS:
        message = f"The number of iterations must be from {MIN_ITERATIONS} to {MAX_ITERATIONS}."
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)


def _apply(call: Call, change: _Change) -> None:
    from kbroker.security.sasl.scram import Scram

    mechanism, credential = _MECHANISMS[change.mechanism], None
    if isinstance(change, alter.ScramCredentialUpsertion):
        credential = Scram(mechanism).credential(change.salted_password, change.salt, change.iterations)
    call.cluster.scram_credentials.store(mechanism, change.name, credential)
