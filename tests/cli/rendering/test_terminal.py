import logging

from kbroker.cli.rendering.terminal import LogFormatter, printable

HOSTILE = "a\x1b[2J\r\n12:00:00 error: forged\x9b\u202e"


def formatted(argument, error=None):
    exc_info = error and (type(error), error, None)
    return LogFormatter().format(logging.LogRecord("kbroker", logging.WARNING, "", 0, "from %s", (argument,), exc_info))


def test_controls_in_a_log_line_are_spelt_out():
    assert formatted(HOSTILE).endswith(r" warning: from a\x1b[2J\r\n12:00:00 error: forged\x9b\u202e")


def test_an_exception_can_neither_control_the_terminal_nor_forge_a_line():
    assert formatted("x", ValueError(HOSTILE)).split("\n")[1:] == [
        r"    ValueError: a\x1b[2J\r",
        r"    12:00:00 error: forged\x9b\u202e",
    ]


def test_other_scripts_stay_readable():
    assert printable("données 注文\t") == r"données 注文\t"
