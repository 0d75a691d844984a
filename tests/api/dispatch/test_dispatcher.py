import struct

import pytest

from kbroker.api.dispatch.call import Call, Session
from kbroker.api.dispatch.catalog import all_handlers
from kbroker.security.resources import Operation, Resource, ResourceType
from kbroker_protocol.codec import encode
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.framing import decode_response
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersion, ApiVersionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.messages import filled
from tests.support.wire import fetch_request


def call_on(broker, version):
    cluster = broker.server.cluster
    session = Session("PLAINTEXT", "localhost", 9092, "127.0.0.1", 1, cluster.links.running()[0])
    return Call(cluster, cluster.links.running()[0], session, version, "test")


def test_a_future_version_of_api_versions_is_told_our_range_and_stays_connected(wire):
    wire.socket.sendall(struct.pack(">ihhih4s", 14, ApiKey.API_VERSIONS, 99, 7, -1, b"????"))
    correlation_id, response = decode_response(ApiVersionsRequest, 0, wire.read_frame())
    assert (correlation_id, response.error_code) == (7, ErrorCode.UNSUPPORTED_VERSION)
    assert response.api_keys == [ApiVersion(ApiKey.API_VERSIONS, 0, 5)]
    assert wire.call(ApiVersionsRequest("client", "1.0")).error_code == ErrorCode.NONE


@pytest.mark.parametrize(
    ("api_key", "version", "cause"), [(ApiKey.METADATA, 99, "MetadataRequest v99"), (999, 0, "API key 999")]
)
def test_a_version_that_is_not_served_closes_the_connection(wire, caplog, api_key, version, cause):
    wire.socket.sendall(struct.pack(">ihhih", 10, api_key, version, 7, -1))
    assert wire.is_closed_by_broker()
    assert cause in caplog.text


@pytest.mark.parametrize("settings", [{"request.max.elements": 10}])
def test_a_request_with_too_many_elements_closes_the_connection(wire, caplog):
    wire.send(MetadataRequest([MetadataRequestTopic(name="a")] * 11))
    assert wire.is_closed_by_broker()
    assert "request.max.elements" in caplog.text


def test_every_advertised_version_answers_a_request_full_of_nonsense(broker, wire):
    """The `broker` fixture fails the test if a handler hits a bug."""
    for api_key, handler in all_handlers().items():
        for version in wire.versions[api_key]:
            assert isinstance(wire.call(filled(handler.request_type), version), handler.request_type.RESPONSE)


def test_every_handler_can_name_its_resources_and_refuse_with_a_given_code(broker):
    code = ErrorCode.BROKER_NOT_AVAILABLE
    for handler in all_handlers().values():
        request = filled(handler.request_type)
        for version in handler.versions:
            call = call_on(broker, version)
            assert all(isinstance(need.operation, Operation) for need in handler.access(call, request))
            refusal = handler.refuse(call, request, KafkaError(code))
            assert code.to_bytes(2) in encode(refusal, version), (handler.request_type, version)


def test_a_topic_named_by_its_id_is_declared_by_its_name(broker, wire):
    request = fetch_request("")
    request.topics[0].topic_id = wire.create_topic("orders").topic_id
    [need] = all_handlers()[ApiKey.FETCH].access(call_on(broker, 15), request)
    assert (need.operation, need.resource) == (Operation.READ, Resource(ResourceType.TOPIC, "orders"))
