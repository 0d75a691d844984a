"""What is refused before anything connects."""

import subprocess
import sys

import pytest

from kbroker.workers import ParallelConsumer


async def async_handler(record):
    pass


def generator_handler(record):
    yield record


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"enable_auto_commit": True}, "a crash would lose them"),
        ({"auto_commit_interval_ms": 5}, "set commit_interval_ms"),
        ({"consumer_timeout_ms": 5}, "until stop"),
        ({"group_id": None}, "group_id is required"),
        ({"ordering": "keys"}, '"partition", "key" or "none"'),
        ({"workers": 0}, "workers is at least 1"),
        ({"workers": "8"}, "workers is a whole number"),
        ({"retries": -1}, "retries is at least 0"),
        ({"max_in_flight": 0}, "max_in_flight is at least 1"),
        ({"topics": []}, "one or more names"),
        ({"handler": None}, r"handler is a function of \(record\)"),
        ({"handler": async_handler}, "before it had run"),
        ({"handler": generator_handler}, "before it had run"),
        ({"handler": lambda key, value: None}, r"handler is called with \(record\)"),
        ({"on_error": lambda error: None}, r"on_error is called with \(record, error\)"),
        ({"on_error": async_handler}, "on_error is async"),
    ],
)
def test_a_setting_that_would_break_the_promise_is_refused_with_the_reason(changes, message):
    arguments = {"topics": ["orders"], "handler": print, "group_id": "billing", "bootstrap_servers": []} | changes
    with pytest.raises((TypeError, ValueError), match=message):
        ParallelConsumer(**arguments)


def test_without_kafka_python_the_message_names_the_extra():
    script = (
        "import sys; sys.modules['kafka'] = None; from kbroker.workers import ParallelConsumer;"
        "ParallelConsumer('orders', print, group_id='billing')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.endswith("needs kafka-python; install it with: pip install 'kbroker[workers]'\n")
