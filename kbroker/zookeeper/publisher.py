"""Keeps ZooKeeper's topics and offsets in line with the cluster's, through the session that holds `/controller`.

The loop states what should be there; changes that ZooKeeper has not yet taken are merged, not queued. Each new
controller publishes everything again.
"""

import threading
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from kbroker.zookeeper import nodes
from kbroker.zookeeper.nodes import TopicState
from kbroker.zookeeper.session import Session

_CHANGES_PER_ROUND = 50


class _Term(NamedTuple):
    session: Session
    controller_epoch: int
    wake: Callable[[], None]


class Publisher:
    def __init__(self, on_offset_removed: Callable[[str], None]) -> None:
        """The callback runs on the controller's thread."""
        self._on_offset_removed = on_offset_removed
        self._lock = threading.Lock()
        # Held while ZooKeeper is written, so that a deposed controller cannot overwrite its successor's work.
        self._writing = threading.Lock()
        self._term: _Term | None = None
        self._topics: dict[str, TopicState] = {}
        self._offsets: dict[str, int | None] = {}
        self._changed_topics: dict[str, None] = {}
        self._changed_offsets: dict[str, None] = {}

    def set_topic(self, name: str, topic: TopicState | None) -> None:
        with self._lock:
            if topic is None:
                self._topics.pop(name, None)
            else:
                self._topics[name] = topic
            if self._term:
                self._changed_topics[name] = None
                self._term.wake()

    def set_offset(self, path: str, offset: int | None) -> None:
        with self._lock:
            self._offsets[path] = offset
            self._changed_offsets[path] = None
            if self._term:
                self._term.wake()

    def take_over(self, session: Session, controller_epoch: int, wake: Callable[[], None]) -> None:
        """Marks everything as changed, and calls `wake` at each later change."""
        with self._writing:
            published = session.children(nodes.TOPICS) + session.children(nodes.TOPIC_CONFIGS)
            with self._lock:
                self._term = _Term(session, controller_epoch, wake)
                self._changed_topics |= dict.fromkeys([*self._topics, *published])
                self._changed_offsets |= dict.fromkeys(self._offsets)

    def let_go(self, wake: Callable[[], None]) -> None:
        """Does nothing if another has taken over since."""
        with self._lock:
            if self._term and self._term.wake == wake:
                self._term = None

    def publish_some_changes(self, session: Session) -> bool:
        """The oldest, and few enough that a stop need not wait long. Returns whether more are waiting."""
        with self._writing:
            with self._lock:
                if (term := self._term) is None or term.session is not session:
                    return False
                topics = {name: self._topics.get(name) for name in _take_oldest(self._changed_topics)}
                offsets = {path: self._offsets[path] for path in _take_oldest(self._changed_offsets)}
            _publish_topics(session, topics, term.controller_epoch)
            for path, offset in offsets.items():
                _publish_offset(session, path, offset)
                with self._lock:
                    if offset is None and path not in self._changed_offsets:
                        del self._offsets[path]
                        self._on_offset_removed(path)
            return bool(self._changed_topics or self._changed_offsets)


def _take_oldest(changed: dict[str, None]) -> list[str]:
    oldest = list(islice(changed, _CHANGES_PER_ROUND))
    for key in oldest:
        del changed[key]
    return oldest


def _publish_topics(session: Session, topics: Mapping[str, TopicState | None], controller_epoch: int) -> None:
    contents: dict[str, bytes] = {}
    partition_lists, unwanted = [], []
    for name, topic in topics.items():
        if topic is None:
            unwanted += [f"{nodes.TOPICS}/{name}", f"{nodes.TOPIC_CONFIGS}/{name}"]
        else:
            contents |= nodes.topic_nodes(name, topic, controller_epoch)
            partition_lists.append(f"{nodes.TOPICS}/{name}/partitions")
    # An earlier topic of the same name may have had more partitions.
    unwanted += [path for path in session.paths_below(partition_lists) if path not in contents]
    session.remove(unwanted)
    session.write(contents)


def _publish_offset(session: Session, path: str, offset: int | None) -> None:
    if offset is not None:
        session.ensure(path.rpartition("/")[0])
        session.write({path: b"%d" % offset})
        return
    while path != nodes.CONSUMERS:
        session.remove_if_childless(path)
        path = path.rpartition("/")[0]
