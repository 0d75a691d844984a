"""A client on the simulation's loop. It keeps what a node told it of leaders until a request fails."""

import asyncio
import random

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import SIZE_PREFIX, decode_response, encode_request
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic

GROUP, TRANSACTION = 0, 1
_FENCED = (ErrorCode.INVALID_PRODUCER_EPOCH, ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_TXN_STATE)
_NEVER = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_SERVER_ERROR)


class Failed(Exception):
    """A request was refused or got no answer, so it may or may not have had its effect."""

    def __init__(self, code=ErrorCode.NETWORK_EXCEPTION):
        self.code = code


class Client:
    """A place is a topic and a partition's index, or a coordinator's key type and key."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.random = random.Random(world.random.random())
        self._streams = {}
        self._nodes = {}

    async def run(self):
        try:
            while True:
                await self.world.next_step.wait()
                try:
                    await self.act()
                except Failed:
                    continue
        finally:
            for _, writer in self._streams.values():
                writer.close()

    async def act(self):
        raise NotImplementedError

    def check_outcome(self, outcome):
        """Once all is mended."""

    async def ask(self, place, request, version, part=lambda response: response, tries=1):
        """Returns the part of the response that has the error code. Raises Failed."""
        while True:
            tries -= 1
            try:
                if place not in self._nodes:
                    self._nodes[place] = await self._look_up(*place)
                return self._checked(part(await self.call(self._nodes[place], request, version)))
            except Failed as failure:
                self._nodes.pop(place, None)
                if not tries or failure.code in _FENCED:
                    raise
                await self.world.next_step.wait()

    async def call(self, node_id, request, version):
        try:
            if node_id not in self._streams:
                if not (listeners := self.world.server.listeners.get(node_id)):  # the process is being killed
                    raise ConnectionError
                self._streams[node_id] = await asyncio.open_connection("127.0.0.1", listeners.bound[0].port)
            reader, writer = self._streams[node_id]
            if reader.at_eof() or writer.is_closing():
                raise ConnectionError
            writer.write(encode_request(request, version, 0, self.name))
            frame = await reader.readexactly(*SIZE_PREFIX.unpack(await reader.readexactly(SIZE_PREFIX.size)))
        except (ConnectionError, asyncio.IncompleteReadError):
            if node_id in self._streams:
                self._streams.pop(node_id)[1].close()
            raise Failed from None
        return decode_response(type(request), version, frame)[1]

    def any_node(self):
        return self.random.choice(self.world.node_ids)

    def _checked(self, part):
        assert part.error_code not in _NEVER, f"{self.name} got {ErrorCode(part.error_code).name}"
        if part.error_code:
            self.world.met[ErrorCode(part.error_code).name] += 1
            raise Failed(part.error_code)
        return part

    async def _look_up(self, kind, key):
        if kind in (GROUP, TRANSACTION):
            request = FindCoordinatorRequest(key=key, key_type=kind)
            return self._checked(await self.call(self.any_node(), request, 3)).node_id
        [topic] = (await self.call(self.any_node(), MetadataRequest([MetadataRequestTopic(name=kind)]), 9)).topics
        return self._checked(self._checked(topic).partitions[key]).leader_id
