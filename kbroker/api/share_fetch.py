"""ShareFetch and ShareAcknowledge. Their work is in the `share` package, imported with the first request."""

from collections.abc import Iterable

from kbroker.api.access import Need, each_topic, on_group
from kbroker.api.call import Call
from kbroker.api.handler import Answer, handles
from kbroker.security.resources import Operation
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.share_acknowledge import ShareAcknowledgeRequest, ShareAcknowledgeResponse
from kbroker_protocol.messages.share_fetch import ShareFetchRequest, ShareFetchResponse


def _needs(call: Call, request: ShareFetchRequest | ShareAcknowledgeRequest) -> Iterable[Need]:
    """A fetch also reads the topics that its session remembers."""
    if request.group_id is None:
        return
    topic_ids = dict.fromkeys(topic.topic_id for topic in request.topics)
    yield from on_group(Operation.READ)(call, request)
    session = call.broker.shares.sessions.find(request.group_id, request.member_id or "")
    if session and isinstance(request, ShareFetchRequest):
        topic_ids |= dict.fromkeys(place.topic_id for place in session.places)
    yield from each_topic(Operation.READ, list)(call, topic_ids)


def _refuse_fetch(call: Call, request: ShareFetchRequest, error: KafkaError) -> ShareFetchResponse:
    return ShareFetchResponse(error_code=error.code, error_message=error.message)


@handles(ShareFetchRequest, versions=range(1, 3), access=_needs, refuse=_refuse_fetch)
def share_fetch(call: Call, request: ShareFetchRequest) -> Answer:
    from kbroker.api.share.fetching import fetch

    return fetch(call, request)


def _refuse_acknowledge(call: Call, request: ShareAcknowledgeRequest, error: KafkaError) -> ShareAcknowledgeResponse:
    return ShareAcknowledgeResponse(error_code=error.code, error_message=error.message)


@handles(ShareAcknowledgeRequest, versions=range(1, 3), access=_needs, refuse=_refuse_acknowledge)
def share_acknowledge(call: Call, request: ShareAcknowledgeRequest) -> Answer:
    from kbroker.api.share.acknowledging import acknowledge

    return acknowledge(call, request)
