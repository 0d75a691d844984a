"""Records for the members of a group to read."""

from tests.support.clients import Record
from tests.support.waiting import wait_until


def wave(name, partitions):
    return [Record(f"{name} {n} of {p}", partition=p) for p in partitions for n in range(5)]


def values(records):
    return sorted(record.value for record in records)


def wait_for_values(members, count):
    """Waits until the members have received this many records between them, and returns their values."""

    def received():
        return sorted(value for member in members for value in member.values)

    wait_until(lambda: len(received()) >= count, lambda: f"{count} records, and got {received()}")
    return received()
