"""The image's files and scripts without the image: a root of their own, on this machine's programs and this checkout.

bubblewrap gives it a network of its own too, so that a script can use Kafka's usual ports and host names.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.container.engine import ROOT, run
from tests.support.waiting import PATIENCE_S

_HOSTS = "127.0.0.1 localhost kafka kafka1 broker\n"
# What the Dockerfile sets.
_VARIABLES = {
    "PATH": "/opt/kbroker/bin:/opt/kafka/bin:/usr/bin",
    "KAFKA_HOME": "/opt/kafka",
    "KBROKER_READY_FILE": "/dev/shm/kbroker-address",
    "HOME": "/home/kbroker",
}


class Sandbox:
    def __init__(self, folder):
        self.root = folder

    @classmethod
    def lay_out(cls, folder):
        for name in ("usr/bin", "opt/kbroker/bin", "etc", "tmp"):
            (folder / name).mkdir(parents=True)
        # The image adds to /usr/bin, so that is a folder of links.
        for path in (*Path("/usr").iterdir(), *Path("/usr/bin").iterdir()):
            if path.name != "bin" and not re.match(r"kafka|zookeeper|c?ub$|wait-for-port", path.name):
                (folder / path.relative_to("/")).symlink_to(f"/host{path}")
        for name in ("bin", "lib", "lib64"):
            (folder / name).symlink_to(f"usr/{name}")
        (folder / "etc/hosts").write_text(_HOSTS)
        for name, arguments in {"python": "", "kbroker": "-m kbroker"}.items():
            (script := folder / "opt/kbroker/bin" / name).write_text(
                f'#!/bin/sh\nexec {sys.executable} {arguments} "$@"\n'
            )
            script.chmod(0o755)
        run("cp", "-a", ROOT / "scripts/container", folder / "opt/kbroker")
        sandbox = cls(folder)
        finished = sandbox.run("/opt/kbroker/container/lay-out")
        assert finished.returncode == 0, finished.stdout
        return sandbox

    def copy(self, folder):
        run("cp", "-al", self.root, folder)
        # A script may write to a file, and must not reach the original.
        run("cp", "-a", "--remove-destination", self.root / "etc", self.root / "opt", folder)
        return Sandbox(folder)

    def run(self, *command):
        """Both streams are in `stdout`. Whatever the command leaves running ends with it."""
        python = {sys.prefix, sys.base_prefix, *filter(os.path.isdir, filter(os.path.isabs, sys.path))}
        options = ["--unshare-all", "--die-with-parent", "--uid", "1000", "--gid", "0", "--hostname", "kafka"]
        options += ["--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/usr", "/host/usr"]
        options += ["--ro-bind", "/etc/alternatives", "/etc/alternatives"]
        for path in sorted(python):
            options += [] if Path(path).is_relative_to("/usr") else ["--ro-bind", path, path]
        options += ["--bind", ROOT, ROOT, "--chdir", "/tmp"]  # for its bytecode
        return subprocess.run(
            ["bwrap", *options, *command],
            env=_VARIABLES,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )
