"""The logs that the `producer` fixture writes to."""

from tests.support.transactions import contents

STATE = "__transaction_state-0"


def both_partitions(producer):
    return [contents(producer.wire, "orders", partition) for partition in (0, 1)]


def segment_of(broker, folder):
    [segment] = (broker.data_dir / folder).glob("*.log")
    return segment
