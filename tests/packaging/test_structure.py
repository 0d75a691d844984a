"""Rules on the shape of the source that ruff and import-linter cannot state."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = "kbroker", "protocol/kbroker_protocol", "storage/kbroker_storage"

# These may be imported inside any function: each is slow to load or missing on some platform.
LIBRARIES = {"ctypes", "difflib", "fcntl", "re2", "rich", "secrets", "shutil", "tempfile", "urllib"}
LIBRARIES |= {"fastcrc", "lz4", "snappy", "zlib", "zstandard"}
LIBRARIES |= {"shlex", "uvloop", "winloop"}

# Our own modules that may be imported inside a function, under the reason why. A package stands for all that is in it.
SEAMS = {
    "`--help` and bad arguments are answered without loading the broker": [
        "kbroker.cli.serve.foreground",
        "kbroker.cli.serve.console_port",
        "kbroker.cli.serve.http_access",
    ],
    "Only a flag or a setting calls for it": [
        "kbroker.api.dispatch.releases",
        "kbroker.api.dispatch.throttling",
        "kbroker.cli.serve.formatting",
        "kbroker.cli.serve.parent",
        "kbroker.cli.serve.ready_json",
        "kbroker.cli.serve.seed",
        "kbroker.config.kafka_images",
        "kbroker.config.properties",
        "kbroker.config.providers",
        "kbroker.config.reference",
        "kbroker.control.diagnosis.activity_log",
        "kbroker.network.stranded_clients",
        "kbroker.zookeeper",
    ],
    "TLS, logins and ACLs cost nothing while they are off": [
        "kbroker.api.dispatch.enforcement",
        "kbroker.broker.metadata.acl_store",
        "kbroker.broker.token_issuer",
        "kbroker.cli.serve.client_advice",
        "kbroker.client.connecting.security",
        "kbroker.client.connecting.tokens",
        "kbroker.config.client_settings",
        "kbroker.config.listener_security",
        "kbroker.network.secured_connection",
        "kbroker.network.tls",
        "kbroker.security.sasl",
        "kbroker.testing.acls",
        "kbroker.tls",
    ],
    "`--help` loads nothing of the registry for `copy`": ["kbroker.cli.commands.copy.run"],
    "Faults are loaded by the first request that meets one": ["kbroker.api.dispatch.faults.injection"],
    "Few clients change a broker's settings": ["kbroker.config.dynamic"],
    "The commands read settings only for `--command-config`": ["kbroker.config.entry"],
    "`serve` needs the client's wording only for a misspelt command": ["kbroker.client.errors"],
    "Completing a topic's name needs nothing about groups": ["kbroker.client.admin.groups"],
    "The collector is turned off before the command is loaded": ["kbroker.cli.main"],
    "Each coordinator is loaded by its first use, or by a start that finds its state": [
        "kbroker.broker.coordinators",
        "kbroker.broker.metadata.group_configs",
    ],
    "Each kind of group is loaded by its first group": [
        "kbroker.groups.classic.rules",
        "kbroker.groups.migration.rules",
        "kbroker.groups.share.rules",
        "kbroker.groups.streams.rules",
    ],
    "Sessions and old message formats are loaded by the first client that uses them": ["kbroker.broker.fetching"],
    "Cleaning, moves and salvage are loaded when there is work for them": [
        "kbroker.broker.replicas.log_mover",
        "kbroker_storage.cleaning",
        "kbroker_storage.recovery.salvage",
    ],
    "Hints are loaded by their first evidence or search": [
        "kbroker.control.diagnosis.cluster_hints",
        "kbroker.control.diagnosis.consumer_hints",
    ],
    "Each part of the console's history is loaded by its first event": [
        "kbroker.web.state.client_history",
        "kbroker.web.state.group_history",
    ],
    "The web server is loaded by the console's first caller": ["kbroker.web.site", "kbroker.web.state.console"],
    "The Schema Registry costs nothing until it is used, and each type of schema has heavy libraries": [
        "kbroker.cli.rendering.schema_files",
        "kbroker.cli.rendering.decoded_records",
        "kbroker.cli.serve.registry_port",
        "kbroker.cli.serve.seed.schemas",
        "kbroker.client.schemas.registry",
        "kbroker.schemas.avro",
        "kbroker.schemas.coding",
        "kbroker.schemas.json_schema",
        "kbroker.schemas.protobuf",
        "kbroker.testing.coding",
        "kbroker.testing.hosting.registry",
        "kbroker.web.registry.site",
    ],
    "Few tests open the console, or run under gevent or eventlet": [
        "kbroker.testing.hosting.console",
        "kbroker.testing.hosting.green_thread",
    ],
    "Every pytest run loads the plugin, and most start no broker": [
        "kbroker.testing.factory",
        "kbroker.testing.supervisor",
    ],
    "kafka-python is optional": ["kbroker.workers.client"],
}


def sources(*packages, containing=""):
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        if re.search(containing, text := path.read_text(encoding="utf-8")):
            yield path.relative_to(ROOT).as_posix(), ast.parse(text)


def statements_in(node):
    """Faster than `ast.walk`, which visits every expression too."""
    for field in "body", "orelse", "finalbody", "handlers", "cases":
        for child in getattr(node, field, ()):
            yield child
            yield from statements_in(child)


def late_imports(tree):
    for function in statements_in(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            for node in statements_in(function):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_within(name, module):
    return f"{name}.".startswith(f"{module}.")


def test_only_heavy_libraries_and_the_named_seams_are_imported_late():
    candidates = sources(*PACKAGES, containing=r"\n +(import|from) ")
    found = {(path, name) for path, tree in candidates for name in late_imports(tree)}
    allowed = LIBRARIES.union(*SEAMS.values())
    unlisted = {(path, name) for path, name in found if not any(is_within(name, module) for module in allowed)}
    assert not unlisted, "import these at the top, or list them above with a reason"
    unused = {module for module in allowed if not any(is_within(name, module) for _, name in found)}
    assert not unused, "nothing imports these late any more; take them off the list"


MAPPING_METHODS = "get", "items", "keys", "values"  # they read the answer, when that is a mapping


def long_reaches(tree):
    """`call.cluster.topics.find` asks one part for one thing. One more dot goes through that part to another."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr not in MAPPING_METHODS:
            names, inner = [], node
            while isinstance(inner, ast.Attribute | ast.Subscript):
                names += [inner.attr] if isinstance(inner, ast.Attribute) else []
                inner = inner.value
            names = [getattr(inner, "id", ""), *reversed(names)]
            owner = next((at for at, name in enumerate(names) if name.lstrip("_") in ("cluster", "node")), len(names))
            if len(names) - owner > 3:
                yield ast.unparse(node)


def test_no_handler_reaches_through_three_objects():
    assert list(long_reaches(ast.parse("call.cluster.transactions.markers.finish()")))
    found = {(path, reach) for path, tree in sources("kbroker/api") for reach in long_reaches(tree)}
    assert not found, "give the first part a method that answers the question"


SYSTEM_PACKAGES = "kbroker/system/", "storage/kbroker_storage/disk/system/"
# What asks which system this is, and what some system lacks.
SYSTEM_BOUND = re.compile(
    r"(ctypes|fcntl|grp|msvcrt|platform|pty|pwd|resource|termios|tty|uvloop|winloop|winreg)(\..*)?"
    r"|sys\.(platform|getwindowsversion)|time\.clock_gettime.*|signal\.SIG(HUP|KILL|PIPE|QUIT|USR.|BREAK)"
    r"|os\.(name|uname|fork|register_at_fork|gete?uid|killpg|setsid|mkfifo|pread|pwrite|sendfile|statvfs)"
    r"|.*\.(add_signal_handler|NamedTemporaryFile)"
)


def system_bound_names(tree):
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            owner = getattr(node.value, "id", "")
            names = [f"{owner if owner in ('os', 'signal', 'sys', 'time') else ''}.{node.attr}"]
        yield from filter(SYSTEM_BOUND.fullmatch, names)


def test_only_the_two_system_packages_know_which_system_this_is():
    sample = ast.parse("import fcntl; from os import name; sys.platform; os.path; resource.name")
    assert list(system_bound_names(sample)) == ["fcntl", "os.name", "sys.platform"]
    others = ((path, tree) for path, tree in sources(*PACKAGES) if not path.startswith(SYSTEM_PACKAGES))
    found = {(path, name) for path, tree in others for name in system_bound_names(tree)}
    assert not found, f"put it behind a name in both posix.py and windows.py of {' or '.join(SYSTEM_PACKAGES)}"
