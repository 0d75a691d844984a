"""The latest offset of each key in the part of a log that is being compacted, in bounded memory."""

from hashlib import sha256

# A key or its digest, an offset and a dictionary's slot, just after the dictionary has grown.
_ENTRY_BYTES = 200
_DIGEST_BYTES = 32
# Growing or freeing one large dictionary would hold up the loop.
_SHARD_COUNT = 256


class KeyMap:
    def __init__(self, memory_bytes: int) -> None:
        self._room = max(1, memory_bytes // _ENTRY_BYTES)
        self._shards: list[dict[bytes, int]] = [{} for _ in range(_SHARD_COUNT)]

    def put(self, key: bytes, offset: int) -> bool:
        """False if there is no room for another key."""
        shard, name = self._place(key)
        if name not in shard:
            if not self._room:
                return False
            self._room -= 1
        shard[name] = offset
        return True

    def is_superseded(self, key: bytes, offset: int) -> bool:
        shard, name = self._place(key)
        return shard.get(name, -1) > offset

    def free_some(self) -> int | None:
        """Returns how many keys it let go of, or None when it has none left."""
        return len(self._shards.pop()) if self._shards else None

    def _place(self, key: bytes) -> tuple[dict[bytes, int], bytes]:
        # A key that is kept whole is shorter than any digest, so the two cannot meet.
        name = key if len(key) < _DIGEST_BYTES else sha256(key).digest()
        return self._shards[hash(name) % _SHARD_COUNT], name
