from pathlib import Path

import pytest

from kbroker.config import BrokerConfig, ConfigError, Listener
from kbroker.config.properties import read_properties

CLEAN = "num.partitions=3\nlog.dirs=/données/注文,/b\n"
SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "colons": CLEAN.replace("=", ": "),
    "spaces": CLEAN.replace("=", " = ").replace(",", " , ").replace("\n", " \t\n  "),
    "no-break spaces": CLEAN.replace("=", "\xa0=\xa0"),
    "no last newline": CLEAN.strip(),
    "comments": "# one\n\n! two\n" + CLEAN,
    "continued line": CLEAN.replace(",", ",\\\r\n    "),
    "java escapes": CLEAN.replace("é", r"\u00e9"),
    "repeated key": "num.partitions=1\n" + CLEAN,
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "server.properties"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_means_the_same_however_it_was_saved(file, spelling):
    file.write_bytes(SPELLINGS[spelling].encode())
    config = BrokerConfig(read_properties(file))
    assert (config.num_partitions, config.log_dirs, config.warnings()) == (3, (Path("/données/注文"), Path("/b")), [])


def test_line_numbers_count_comments_blank_lines_and_continued_lines(file):
    file.write_bytes(b"# comment\r\n\r\na=1,\\\r\n  2\r\nb=3")
    assert [entry.origin for entry in read_properties(file)] == [f"{file}, line 3", f"{file}, line 5"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("log.dirs=/données".encode("latin-1"), "save it as UTF-8"),
        (b"a=1\nlog.dirs=C:\\users", r"line 2: \\u needs four hex digits"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(file, content, message):
    file.write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        read_properties(file)


@pytest.mark.parametrize(
    ("name", "node_id", "listener"),
    [
        ("3-zookeeper", 0, Listener("PLAINTEXT", "localhost", 9092)),
        ("3-kraft", 1, Listener("PLAINTEXT", "", 9092, "localhost", 9092)),
        ("4", 1, Listener("PLAINTEXT", "", 9092, "localhost", 9092)),
    ],
)
def test_the_stock_files_of_kafka_are_understood(name, node_id, listener):
    config = BrokerConfig(read_properties(Path(__file__).parent / "stock" / f"{name}.properties"))
    assert (config.node_id, config.listeners, config.warnings()) == (node_id, (listener,), [])
