"""The soak's checks pass a sound history, and name each kind of fault that is put into it."""

import pytest

from scripts.soaking.checks import Kind, faults_in
from scripts.soaking.history import (
    COMPACTED,
    COPIED,
    EXPIRING,
    PLAIN,
    RETENTION_S,
    TRANSACTIONAL,
    Accepted,
    Assigned,
    Committed,
    Delivered,
    History,
    Log,
    Outcome,
    Place,
    Write,
)

ACKNOWLEDGED, ABORTED, UNKNOWN = Outcome
plain, transactional, compacted, expiring, copied = (
    Place(topic, 0) for topic in (PLAIN, TRANSACTIONAL, COMPACTED, EXPIRING, COPIED)
)
NOW_S = 1000
LONG_AGO_S = NOW_S - RETENTION_S - 1


def sound_history():
    writes = [
        Write("p", 0, plain, NOW_S, outcome=ACKNOWLEDGED, offset=0),
        Write("p", 1, plain, NOW_S),
        Write("p", 2, plain, NOW_S),
        Write("p", 3, plain, NOW_S, outcome=ACKNOWLEDGED),
        Write("t", 0, transactional, NOW_S, transaction=0, outcome=ACKNOWLEDGED),
        Write("t", 1, transactional, NOW_S, transaction=1, outcome=ABORTED),
        Write("t", 2, transactional, NOW_S, transaction=2),
        Write("t", 3, transactional, NOW_S, transaction=2),
        Write("c", 0, compacted, NOW_S, b"kept", outcome=ACKNOWLEDGED),
        Write("c", 1, compacted, NOW_S, b"kept", outcome=ACKNOWLEDGED),
        Write("c", 2, compacted, NOW_S, b"kept", is_tombstone=True, outcome=ABORTED),
        Write("c", 3, compacted, NOW_S, b"deleted", outcome=ACKNOWLEDGED),
        Write("c", 4, compacted, NOW_S, b"deleted", is_tombstone=True, outcome=ACKNOWLEDGED),
        Write("e", 0, expiring, LONG_AGO_S, outcome=ACKNOWLEDGED, offset=0),
        Write("e", 1, expiring, LONG_AGO_S, outcome=ACKNOWLEDGED, offset=1),
        Write("e", 2, expiring, NOW_S, outcome=ACKNOWLEDGED, offset=2),
    ]
    logs = {
        plain: Log(0, {0: "p:0", 1: "p:1", 2: "p:3"}),
        copied: Log(0, {0: "p:0", 2: "p:1", 3: "p:3"}),
        transactional: Log(0, {0: "t:0"}),
        compacted: Log(0, {1: "c:1"}),
        expiring: Log(1, {1: "e:1", 2: "e:2"}),
    }
    group = [
        Assigned("a", transactional),
        Delivered("a", transactional, 0, "t:0"),
        Assigned("a", plain),
        Delivered("a", plain, 0, "p:0"),
        Committed(plain, 1),
        Delivered("a", plain, 1, "p:1"),
        Assigned("b", plain),
        Delivered("b", plain, 1, "p:1"),
        Delivered("b", plain, 2, "p:3"),
    ]
    share = [
        Delivered("a", plain, 2, "p:3"),
        Delivered("a", plain, 0, "p:0"),
        Accepted(plain, 0),
        Delivered("a", plain, 1, "p:1"),
        Delivered("b", plain, 1, "p:1"),
        Delivered("b", transactional, 0, "t:0"),
    ]
    return History(writes, {"group": group, "share": share}, logs, NOW_S)


def kinds_of_fault(history):
    return {fault.kind for fault in faults_in(history)}


def test_a_sound_history_has_no_fault():
    assert list(faults_in(sound_history())) == []


@pytest.mark.parametrize(
    ("place", "log", "kind"),
    [
        (plain, Log(0, {0: "p:0", 1: "p:1"}), Kind.LOST),
        (plain, Log(0, {0: "p:0", 1: "p:1", 2: "p:3", 3: "p:3"}), Kind.DOUBLED),
        (plain, Log(0, {0: "p:0", 1: "p:3", 2: "p:1"}), Kind.REORDERED),
        (plain, Log(0, {1: "p:0", 2: "p:1", 3: "p:3"}), Kind.MISPLACED),
        (transactional, Log(0, {}), Kind.LOST),
        (transactional, Log(0, {0: "t:0", 2: "t:1"}), Kind.ABORTED),
        (transactional, Log(0, {0: "t:0", 4: "t:2"}), Kind.TORN),
        (transactional, Log(0, {0: "t:0", 1: "stranger:0"}), Kind.MISPLACED),
        (compacted, Log(0, {0: "c:0"}), Kind.LOST),
        (compacted, Log(0, {}), Kind.LOST),
        (compacted, Log(0, {1: "c:1", 3: "c:3"}), Kind.UNDELETED),
        (expiring, Log(1, {2: "e:2"}), Kind.LOST),
        (expiring, Log(3, {}), Kind.LOST),
        (copied, Log(0, {0: "p:0", 1: "p:3"}), Kind.LOST),
        (copied, Log(0, {0: "p:0", 1: "p:0", 2: "p:1", 3: "p:3"}), Kind.DOUBLED),
        (copied, Log(0, {0: "p:1", 1: "p:0", 2: "p:3"}), Kind.REORDERED),
    ],
)
def test_a_fault_in_a_log_is_named(place, log, kind):
    history = sound_history()
    history.groups.clear()
    history.logs[place] = log
    if place == plain:
        history.logs[copied] = log
    assert kinds_of_fault(history) == {kind}


@pytest.mark.parametrize(
    ("group", "events", "kind"),
    [
        ("group", [Assigned("a", plain), Delivered("a", plain, 0, "p:0")], Kind.DOUBLED),
        ("group", [Delivered("b", plain, 1, "p:1")], Kind.REORDERED),
        ("group", [Delivered("a", transactional, 2, "t:1")], Kind.ABORTED),
        ("group", [Delivered("b", plain, 3, "p:2")], Kind.MISPLACED),
        ("share", [Delivered("b", plain, 0, "p:0")], Kind.DOUBLED),
    ],
)
def test_a_wrong_delivery_is_named(group, events, kind):
    history = sound_history()
    history.groups[group] += events
    assert kinds_of_fault(history) == {kind}


@pytest.mark.parametrize("group", ["group", "share"])
def test_a_record_that_a_group_never_got_is_lost(group):
    history = sound_history()
    history.groups[group].pop()
    assert kinds_of_fault(history) == {Kind.LOST}
