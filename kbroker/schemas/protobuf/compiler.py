"""Runs protoc. It needs files and reports on descriptor 2, so it is a child process in a temporary folder.

This is the package's only contact with the system. Its result depends on nothing but its arguments.
"""

import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.limits import MAX_COMPILE_SECONDS
from kbroker.schemas.protobuf.descriptors import is_entry_for, messages_of, quoted

# What Confluent's registry calls the file of a schema.
ROOT = "default"

# Clients never register these. protoc brings google/protobuf itself.
_CONFLUENT_FILES = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta {
          string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/type/variant.proto": """
        syntax = "proto3"; package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }""",
    # The name in older Python clients.
    "confluent/types/decimal.proto": 'syntax = "proto3"; import public "confluent/type/decimal.proto";',
}

# Java prints a map's entry as a message with this option, which protoc refuses. A reserved number stands in for it.
_MAP_ENTRY = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|(\boption\s++map_entry\s*+=\s*+true\s*+;)""",
    re.DOTALL,
)
_MAP_ENTRY_MARK = 536_870_000


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise ImportError(f"No module named {package!r}")
    return next(iter(spec.submodule_search_locations))


_GOOGLE_PROTOBUF = Path(_folder_of("grpc_tools"), "_proto")
_GOOGLE_TYPE = _folder_of("google.type")


def compile_files(root: str | FileDescriptorProto, imports: Iterable[tuple[str, str]]) -> list[FileDescriptorProto]:
    """The root comes last, after all that it imports."""
    texts = _CONFLUENT_FILES | {name: text for name, text in imports if not _is_protocs_own(name)}
    # -P keeps the folder off the child's module path.
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-Ifiles", f"-Igoogle/type={_GOOGLE_TYPE}"]
    command += ["--include_imports", "--retain_options", "--descriptor_set_out=out"]
    try:
        with tempfile.TemporaryDirectory(prefix="kbroker-protoc-") as folder:
            if isinstance(root, str):
                texts[ROOT] = root
            else:
                # protoc looks for a descriptor's imports only among descriptors, so they are compiled on their own.
                texts[ROOT] = "".join(f"import {quoted(name)};" for name in root.dependency)
            for name, text in texts.items():
                path = Path(folder, "files", _checked_path(name))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_MAP_ENTRY.sub(_mark_map_entry, text).encode())
            finished = subprocess.run(
                [*command, ROOT], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=MAX_COMPILE_SECONDS
            )
            if finished.returncode:
                raise InvalidSchema(" ".join(_faults(finished.stderr))[:1000] or "protoc failed on it.")
            files = list(FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file)
    except subprocess.TimeoutExpired:
        raise InvalidSchema(f"protoc took more than {MAX_COMPILE_SECONDS} seconds on it.") from None
    except OSError as error:
        raise InvalidSchema(f"protoc could not be run on its files: {error.strerror}.") from None
    for file in files:
        for full_name, message in messages_of(file):
            _restore_map_entries(full_name, message)
    return files if isinstance(root, str) else [*files[:-1], root]


def _is_protocs_own(name: str) -> bool:
    return name.startswith("google/protobuf/") and (_GOOGLE_PROTOBUF / _checked_path(name)).is_file()


def _checked_path(name: str) -> str:
    leads_out = Path(name).drive or {"", ".", ".."} & set(name.split("/"))
    if len(name) > 250 or re.search(r"[\\\x00-\x1f]", name) or leads_out:
        raise InvalidSchema(f"the reference {name!r} must be named by a relative path with no '..', as its import is.")
    return name


def _mark_map_entry(match: re.Match[str]) -> str:
    return f"reserved {_MAP_ENTRY_MARK};" if match[1] else match[0]


def _restore_map_entries(full_name: str, message: DescriptorProto) -> None:
    """A marked message that is not shaped as a map's entry stays an ordinary one, which is the same on the wire."""
    for nested in message.nested_type:
        if [each.start for each in nested.reserved_range] == [_MAP_ENTRY_MARK]:
            del nested.reserved_range[:]
            if any(is_entry_for(field, nested, full_name) for field in message.field):
                nested.options.map_entry = True


def _faults(report: bytes) -> Iterator[str]:
    for line in report.decode(errors="replace").splitlines():
        if "warning:" not in line and not re.match(r"WARNING|[IW]\d{4} ", line):
            line = re.sub(rf"^(?:files/)?{ROOT}:(\d+):(\d+):", r"line \1, column \2:", line).removeprefix("files/")
            yield line.replace("File not found.", "not found. Register it, and add it as a reference of that name.")
