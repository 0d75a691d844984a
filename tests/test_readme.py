"""The README's snippets, as a user would paste them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.java import SHORT_LIVED_JVM, client_jars
from tests.support.processes import BrokerProcess

README = (Path(__file__).parents[1] / "README.md").read_text()
JAVA_PROGRAM = """
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.*;

class Snippet {{ public static void main(String[] arguments) throws Exception {{ {} }} }}
"""


@pytest.fixture
def address(tmp_path):
    with BrokerProcess(tmp_path / "data") as broker:
        yield broker.address


def snippet(language, address):
    [code] = [code for code in re.findall(rf"```{language}\n(.*?)```", README, re.S) if "localhost:9092" in code]
    return code.replace("localhost:9092", address)


def test_the_python_snippet_reads_its_record_back(address):
    assert '{"total": 5}' in subprocess.check_output([sys.executable, "-c", snippet("python", address)], text=True)


@pytest.mark.full
def test_the_java_snippet_reads_its_record_back(tmp_path, address):
    source = tmp_path / "Snippet.java"
    source.write_text(JAVA_PROGRAM.format(snippet("java", address)))
    output = subprocess.check_output(["java", *SHORT_LIVED_JVM, "-cp", client_jars() / "*", source], text=True)
    assert '{"total": 5}' in output
