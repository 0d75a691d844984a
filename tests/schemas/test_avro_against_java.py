"""Java's own Avro library judges the same generated schemas: whether they are valid, their print, and compatibility."""

import copy
import fcntl
import json
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.parser import Parser
from tests.schemas.registry import parse
from tests.support.java import SHORT_LIVED_JVM
from tests.support.libraries import cached_folder

pytestmark = pytest.mark.full

AVRO_VERSION = "1.12.1"
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]


def fetch_avro(folder):
    pom = folder.parent / "pom.xml"
    pom.write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>reference</groupId><artifactId>avro</artifactId>"
        "<version>1</version><dependencies><dependency><groupId>org.apache.avro</groupId><artifactId>avro</artifactId>"
        f"<version>{AVRO_VERSION}</version></dependency></dependencies></project>"
    )
    # Maven's own repository is not safe for two writers. scripts/apache-kafka queues on this lock too.
    lock_path = folder.parents[2] / "apache-kafka" / "lock"
    lock_path.parent.mkdir(exist_ok=True)
    with lock_path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(command, check=True)


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.defined = []
        self.count = 0

    def type(self, depth, namespace=""):
        rng = self.rng
        kinds = ["primitive", "primitive", "logical", "enum", "fixed", "name"]
        match rng.choice(kinds + ["record", "record", "error", "array", "map", "union", "union"] * (depth > 0)):
            case "logical":
                return rng.choice(
                    [{"logicalType": "date", "type": "int"}, {"type": "string"}, {"type": "long", "z": 1}]
                )
            case "name" if self.defined:
                return rng.choice(self.defined)
            case "enum":
                symbols = rng.sample("ABC", rng.randint(1, 3))
                return self.named("enum", namespace)[0] | {"symbols": symbols} | self.maybe(default=symbols[0])
            case "fixed":
                return self.named("fixed", namespace)[0] | {"size": rng.randint(1, 2)}
            case "record" | "error" as kind:
                return self.record(depth, namespace, kind)
            case "array":
                return {"items": self.type(depth - 1, namespace), "type": "array"} | self.maybe(note=[1])
            case "map":
                return {"type": "map", "values": self.type(depth - 1, namespace)}
            case "union":
                return [rng.choice(PRIMITIVES), self.type(depth - 1, namespace)]
        return rng.choice(PRIMITIVES)

    def record(self, depth, namespace="", kind="record"):
        head, namespace = self.named(kind, namespace)
        fields = [
            self.maybe(note="n", aliases=[f"old_{name}"], order="descending", default=None, doc="d")
            | {"type": self.type(depth - 1, namespace), "name": name}
            for name in self.rng.sample("abcd", self.rng.randint(1, 3))
        ]
        return head | {"fields": fields}

    def named(self, kind, namespace):
        self.count += 1
        name = f"T{self.count}"
        head = self.maybe(aliases=[f"Old{name}", "far.Away"], note={"b": 1, "a": 2}, doc="d") | {
            "type": kind,
            "name": name,
        }
        if self.rng.random() < 0.4:
            namespace = self.rng.choice(["x", "x.y", ""])
            head |= (
                {"name": f"{namespace}.{name}"} if namespace and self.rng.random() < 0.5 else {"namespace": namespace}
            )
        if namespace:
            self.defined.append(f"{namespace}.{name}")
        return head, namespace

    def maybe(self, **attributes):
        return {key: value for key, value in attributes.items() if self.rng.random() < 0.3}

    def changed(self, schema):
        rng, schema = self.rng, copy.deepcopy(schema)
        self.defined = []
        node = rng.choice(list(objects_in(schema)))
        if "name" in node and rng.random() < 0.3:
            old = node["name"]
            node |= {"name": f"{old}x"} | rng.choice([{}, {"aliases": [old]}, {"aliases": [old.rpartition(".")[2]]}])
        elif "fields" in node:
            added = {"name": "e", "type": self.type(1)} | self.maybe(default=None)
            node["fields"] = rng.choice([node["fields"][:-1], [*node["fields"], added]])
        elif "symbols" in node:
            node["symbols"] = [node["symbols"][0], *rng.sample("XY", rng.randint(0, 2))]
        elif "size" in node:
            node["size"] += 1
        else:
            key = next((key for key in ("items", "values") if key in node), "type")
            if key != "type" or "name" in node:
                node[key] = rng.choice([self.type(1), rng.choice(PRIMITIVES), ["null", node[key]]])
        return schema


def objects_in(node):
    if isinstance(node, dict):
        yield node
        node = [node[key] for key in ("type", "fields", "items", "values") if key in node]
    for child in node if isinstance(node, list) else ():
        yield from objects_in(child)


def our_answer(reader, writer):
    try:
        reader, writer = (parse("AVRO", each, parser=Parser()) for each in (reader, writer))
    except InvalidSchema:
        return "INVALID", None
    assert parse("AVRO", json.loads(reader.canonical), parser=Parser()).canonical == reader.canonical
    reasons = reader.cannot_read(writer)
    assert all(reason.startswith(("field '", "the top-level")) for reason in reasons)
    return "INCOMPATIBLE" if reasons else "COMPATIBLE", reader.canonical


def test_verdicts_and_prints_are_javas():
    pairs = []
    for seed in range(1500):
        generator = Generator(seed)
        first = generator.record(3)
        second = generator.changed(first)
        pairs += [(first, second), (second, first)]
    jars = cached_folder(f"avro-{AVRO_VERSION}", fetch_avro)
    command = ["java", *SHORT_LIVED_JVM, "-cp", jars / "*", Path(__file__).with_name("AvroVerdicts.java")]
    typed = "".join(f"{json.dumps(reader)}\t{json.dumps(writer)}\n" for reader, writer in pairs)
    lines = subprocess.run(command, input=typed, capture_output=True, text=True, check=True).stdout.splitlines()
    verdicts = Counter()
    for (reader, writer), line in zip(pairs, lines, strict=True):
        verdict, printed = line.split("\t", 1)
        expected = verdict, None if verdict == "INVALID" else printed
        assert our_answer(reader, writer) == expected, f"{line}\n{json.dumps(reader)}\n{json.dumps(writer)}"
        verdicts[verdict] += 1
    assert min(verdicts[each] for each in ("COMPATIBLE", "INCOMPATIBLE", "INVALID")) > 200, verdicts
