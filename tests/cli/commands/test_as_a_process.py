"""What needs a process of its own: terminals, pipes and signals."""

import os
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from kbroker.client.connecting.connection import Connection
from tests.cli.running import KBROKER
from tests.support.embedded import BrokerThread
from tests.support.processes import free_ports
from tests.support.systems import IS_WINDOWS, needs_linux, needs_posix, send_signal
from tests.support.waiting import PATIENCE_S, wait_until

PIPE = subprocess.PIPE


@pytest.fixture
def kbroker(commands_at, bootstrap):
    """Nothing here depends on which broker it is."""
    return commands_at(bootstrap)


@contextmanager
def running(kbroker, *arguments, command=KBROKER, stdin=PIPE, stdout=PIPE, stderr=PIPE):
    # A test run that was started in the background ignores SIGINT, and so would its children.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*command, *arguments, "-b", kbroker.address], env=environment, **streams) as process:
        signal.signal(signal.SIGINT, previous)
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self):
        self.keyboard, self.device = os.openpty()
        self.streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        self.shown = b""

    def wait_for(self, text):
        def is_shown():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.shown += os.read(self.keyboard, 65536)
            return text.encode() in self.shown

        wait_until(is_shown, lambda: f"{text!r}, and saw {self.shown}")


@pytest.fixture
def terminal():
    if IS_WINDOWS:
        pytest.skip("Windows has no openpty")
    terminal = Terminal()
    yield terminal
    os.close(terminal.keyboard)
    os.close(terminal.device)


@pytest.mark.parametrize(("verb", "answer", "left"), [("delete", "n", ["a"]), ("purge", "", ["a"]), ("purge", "y", [])])
def test_destroying_asks_first_on_a_terminal(kbroker, topic, terminal, verb, answer, left):
    kbroker("produce", topic, input="a\n")
    with running(kbroker, "topics", verb, topic, **terminal.streams) as process:
        terminal.wait_for(f"{verb.title()} '{topic}' (1 record)? [y/N]")
        os.write(terminal.keyboard, f"{answer}\n".encode())
        assert process.wait(PATIENCE_S) == (1 if left else 0)
    assert kbroker.values(topic) == left


@pytest.mark.parametrize("flags", [[], ["--values"], ["--json"]])
def test_a_record_never_reaches_a_terminal_as_a_control_sequence(kbroker, topic, terminal, flags):
    controls = "\x1b]0;title\x07\x9b2J\u202e"
    kbroker.produce(topic, [{"key": controls, "value": controls, "headers": {controls: controls}}, {"value": "END"}])
    with running(kbroker, "consume", topic, *flags, **terminal.streams):
        terminal.wait_for("END")
    assert b"]0;title" in terminal.shown
    assert [control for control in ("\x1b]", "\x07", "\x9b", "\u202e") if control.encode() in terminal.shown] == []


def test_long_work_shows_progress_on_a_terminal(kbroker, topic, terminal):
    impatient = (
        "from kbroker.cli import main; from kbroker.cli.rendering import progress; progress._PATIENCE_S = 0; main()"
    )
    with running(
        kbroker, "produce", topic, command=[sys.executable, "-c", impatient], stderr=terminal.device
    ) as process:
        process.stdin.write(b"a\nb\n")
        process.stdin.flush()
        terminal.wait_for("2 records")


def test_follow_shows_new_records_and_partitions_until_ctrl_c(kbroker, topic):
    kbroker("produce", topic, input="old\n")
    with running(kbroker, "consume", topic, "--follow") as process:
        assert process.stdout.readline() == b"old\n"
        kbroker("produce", topic, input="new\n")
        assert process.stdout.readline() == b"new\n"
        kbroker("topics", "alter", topic, "-p", 2)
        kbroker("produce", topic, "-p", 1, input="newer\n")
        assert process.stdout.readline() == b"newer\n"
        send_signal(process, signal.SIGINT)
        assert (process.wait(PATIENCE_S), process.stderr.read().strip()) == (130, b"")


def test_follow_stops_at_its_count(kbroker, topic):
    kbroker("produce", topic, input="1\n")
    with running(kbroker, "consume", topic, "--follow", "--count", "3") as process:
        assert process.stdout.readline() == b"1\n"
        kbroker("produce", topic, input="2\n3\n4\n")
        assert (process.stdout.read(), process.wait(PATIENCE_S)) == (b"2\n3\n", 0)


def test_follow_ends_when_the_topic_is_deleted(kbroker, topic):
    kbroker("produce", topic, input="a\n")
    with running(kbroker, "consume", topic, "--follow") as process:
        process.stdout.readline()
        kbroker("topics", "delete", topic)
        assert process.stderr.read().decode() == f"Error: topic '{topic}' was deleted\n"


@needs_posix("signal that ends a read from a pipe")
def test_produce_writes_each_line_as_it_comes_and_counts_them_on_ctrl_c(kbroker, topic):
    kbroker("topics", "create", topic)
    with running(kbroker, "produce", topic) as process:
        process.stdin.write(b"a\nunfinished")
        process.stdin.flush()
        wait_until(lambda: kbroker.values(topic) == ["a"], "the first line")
        send_signal(process, signal.SIGINT)
        assert process.wait(PATIENCE_S) == 130
        assert process.stderr.read().strip() == b"Stopped. 1 record was written."


@pytest.mark.parametrize("settings", [{"connections.max.idle.ms": 60_000}])
def test_produce_outlasts_idle_spells_and_writes_each_line_once(commands_at, broker, wire):
    wire.create_topic("orders")
    kbroker = commands_at(broker.address)
    with running(kbroker, "produce", "orders") as process:
        for line in "ab":
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            wait_until(lambda line=line: line in kbroker.values("orders") or process.poll(), "the line")
            broker.advance(120_000)
        errors = process.communicate(b"c\n", PATIENCE_S)[1]
    assert (errors, kbroker.values("orders")) == (b"Wrote 3 records to 'orders'.\n", ["a", "b", "c"])


@pytest.mark.parametrize("settings", [{"connections.max.idle.ms": 60_000}])
def test_a_question_may_be_answered_after_the_connection_was_closed_as_idle(commands_at, broker, wire, terminal):
    wire.create_topic("orders")
    kbroker = commands_at(broker.address)
    with running(kbroker, "topics", "delete", "orders", **terminal.streams) as process:
        terminal.wait_for("[y/N]")
        broker.advance(120_000)
        os.write(terminal.keyboard, b"y\n")
        assert process.wait(PATIENCE_S) == 0
    assert kbroker.json("topics", "list") == []


@pytest.mark.parametrize("settings", [{"connections.max.idle.ms": 60_000}])
def test_consume_outlasts_a_reader_that_pauses(commands_at, broker):
    kbroker = commands_at(broker.address)
    lines = "".join(f"{number:01000}\n" for number in range(3000))  # several fetches, each more than a pipe holds
    kbroker("produce", "orders", input=lines)
    with running(kbroker, "consume", "orders") as process:
        first = process.stdout.readline()
        broker.advance(120_000)
        rest = process.stdout.read()
        assert (process.wait(PATIENCE_S), process.stderr.read()) == (0, b"")
    assert first + rest == lines.encode()


def test_produce_does_not_repeat_lines_whose_answer_was_lost(commands_at, broker, wire, monkeypatch):
    wire.create_topic("orders")
    read = Connection._read

    def lose_the_answer(connection, size_bytes):
        data = read(connection, size_bytes)
        if wire.list_offset("orders", -1).offset:
            monkeypatch.undo()
            raise ConnectionResetError
        return data

    monkeypatch.setattr(Connection, "_read", lose_the_answer)
    kbroker = commands_at(broker.address)
    error = kbroker.error("produce", "orders", input="a\nb\n")
    assert error.endswith("closed the connection. 0 records were written, and perhaps 2 more.")
    assert kbroker.values("orders") == ["a", "b"]


def test_produce_leaves_nothing_in_doubt_when_the_broker_went_between_lines(commands_at, broker, wire):
    wire.create_topic("orders")
    kbroker = commands_at(broker.address)
    with running(kbroker, "produce", "orders") as process:
        process.stdin.write(b"a\n")
        process.stdin.flush()
        wait_until(lambda: kbroker.values("orders"), "the first line")
        broker.stop()
        errors = process.communicate(b"b\nc\n", PATIENCE_S)[1].decode()
    assert "cannot reach a broker" in errors
    assert errors.endswith(". 1 record was written.\n")


def test_a_closed_pipe_is_a_quiet_exit(kbroker, topic):
    kbroker("produce", topic, input=("x" * 1000 + "\n") * 1000)
    with running(kbroker, "consume", topic) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(PATIENCE_S), process.stderr.read()) == (0, b"")


def test_listing_topics_loads_neither_the_broker_nor_rich(kbroker):
    with running(kbroker, "topics", "list", command=[sys.executable, "-X", "importtime", "-m", "kbroker"]) as process:
        imported = {line.split()[-1] for line in process.communicate(timeout=PATIENCE_S)[1].decode().splitlines()}
    assert "kbroker.client.admin.topics" in imported
    assert imported.isdisjoint({"rich", "asyncio", "fastcrc", "kbroker.config"})


def test_follow_goes_on_across_a_restart_of_the_broker(commands_at, tmp_path):
    kbroker = commands_at(f"127.0.0.1:{free_ports(1)[0]}")
    settings = {"listeners": f"PLAINTEXT://{kbroker.address}"}
    with ExitStack() as following:
        with BrokerThread(tmp_path, settings):
            kbroker("produce", "orders", input="old\n")
            process = following.enter_context(running(kbroker, "consume", "orders", "--follow", "--count", "2"))
            assert process.stdout.readline() == b"old\n"
        assert process.stderr.readline().startswith(b"Reconnecting: ")
        with BrokerThread(tmp_path, settings):
            kbroker("produce", "orders", input="new\n")
            assert (process.stdout.read(), process.wait(PATIENCE_S)) == (b"new\n", 0)


@pytest.mark.parametrize("command", ["consume {topic}", "topics describe {topic}", "dump {folder}"])
@needs_linux("/dev/full")
def test_a_full_disk_under_the_output_gets_one_line(commands_at, broker, command):
    commands_at(broker.address)("produce", "orders", input="a\n")
    arguments = command.format(topic="orders", folder=broker.data_dir / "orders-0").split()
    environment = os.environ | {"KBROKER_BOOTSTRAP_SERVER": broker.address}
    with open("/dev/full", "wb") as full:
        ended = subprocess.run([*KBROKER, *arguments], stdout=full, stderr=PIPE, env=environment, timeout=PATIENCE_S)
    assert (ended.returncode, ended.stderr) == (1, b"Error: No space left on device\n")
