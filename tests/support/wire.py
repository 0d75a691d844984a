"""Typed requests over a real socket, for tests of what is on the wire."""

import socket
from collections import deque

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import SIZE_PREFIX, decode_response, encode_request
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from kbroker_protocol.messages.create_topics import CreatableTopic, CreatableTopicConfig, CreateTopicsRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest

TIMEOUT_S = 30
_LAST_WITH_TOPIC_NAMES = {ApiKey.OFFSET_COMMIT: 9, ApiKey.OFFSET_FETCH: 9, ApiKey.TXN_OFFSET_COMMIT: 5}


class Wire:
    """By default a request goes at the highest version, but offsets go by topic name. `tls` is an SSLContext."""

    def __init__(self, address, client_id="wire", tls=None):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host.strip("[]"), int(port)), TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host.strip("[]"))
        self.client_id = client_id
        self._awaited = deque()
        self._correlation_id = 0
        served = self.call(ApiVersionsRequest(), 0).api_keys
        self.versions = {api.api_key: range(api.min_version, api.max_version + 1) for api in served}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, request, version=None):
        self.send(request, version)
        return self.receive()

    def send(self, request, version=None, *, expect_reply=True):
        if version is None:
            highest = self.versions[request.API_KEY][-1]
            version = min(highest, _LAST_WITH_TOPIC_NAMES.get(request.API_KEY, highest))
        self._correlation_id += 1
        self.socket.sendall(encode_request(request, version, self._correlation_id, self.client_id))
        if expect_reply:
            self._awaited.append((type(request), version, self._correlation_id))

    def receive(self):
        """The reply to the oldest request that has none yet. Raises ConnectionError if the broker closed the socket."""
        request_type, version, expected_id = self._awaited.popleft()
        correlation_id, response = decode_response(request_type, version, self.read_frame())
        assert correlation_id == expected_id
        return response

    def read_frame(self):
        return self.read(*SIZE_PREFIX.unpack(self.read(SIZE_PREFIX.size)))

    def is_closed_by_broker(self):
        """Waits for the broker's next move."""
        try:
            return not self.socket.recv(1)
        except ConnectionError:
            return True

    def log_in(self, user, password):
        """By SASL PLAIN."""
        assert self.call(SaslHandshakeRequest("PLAIN")).error_code == ErrorCode.NONE
        answer = self.call(SaslAuthenticateRequest(f"\0{user}\0{password}".encode()))
        assert answer.error_code == ErrorCode.NONE, answer
        return self

    def create_topic(self, name, partitions=1, configs=None):
        settings = [CreatableTopicConfig(key, str(value)) for key, value in (configs or {}).items()]
        [result] = self.call(CreateTopicsRequest([CreatableTopic(name, partitions, -1, configs=settings)])).topics
        assert result.error_code == ErrorCode.NONE, result
        return result

    def produce(self, topic, batch, partition=0, *, version=11, **fields):
        [answer] = self.call(produce_request(topic, batch, partition, **fields), version).responses
        return answer.partition_responses[0]

    def fetch(self, topic, offset=0, partition=0, *, version=12, **fields):
        [answer] = self.call(fetch_request(topic, offset, partition, **fields), version).responses
        return answer.partitions[0]

    def list_offset(self, topic, timestamp, partition=0, *, version=None, **fields):
        wanted = ListOffsetsTopic(topic, [ListOffsetsPartition(partition, timestamp=timestamp)])
        [answer] = self.call(ListOffsetsRequest(replica_id=-1, topics=[wanted], **fields), version).topics
        return answer.partitions[0]

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionError("the broker closed the connection")
            data += more
        return bytes(data)


def produce_request(topic, batch, partition=0, acks=-1, **fields):
    data = TopicProduceData(topic, partition_data=[PartitionProduceData(partition, batch)])
    return ProduceRequest(acks=acks, timeout_ms=TIMEOUT_S * 1000, topic_data=[data], **fields)


def fetch_request(topic, offset=0, partition=0, partition_max_bytes=2**20, **fields):
    wanted = FetchPartition(partition, fetch_offset=offset, partition_max_bytes=partition_max_bytes)
    return FetchRequest(topics=[FetchTopic(topic, partitions=[wanted])], **fields)
