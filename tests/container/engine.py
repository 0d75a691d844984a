"""Rootless podman, on a Debian base that is made here, so that neither a Docker engine nor a registry is needed.

Root borrows an ordinary user, made on first use, because podman cannot always run containers as root inside a sandbox.
"""

import contextlib
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.waiting import PATIENCE_S, wait_until

ROOT = Path(__file__).parents[2]
IMAGE = "localhost/kbroker:8.0.0"  # some Testcontainers modules read the tag as a version of Confluent's image

_USER = "kbroker-test"
_RELEASE = "trixie"  # its Python is the Dockerfile's
_BASE = "localhost/base"
_BASE_PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_SETTINGS = """
[containers]
netns = "host"
default_sysctls = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


def run(*command, check=True, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert not check or finished.returncode == 0, f"{command} failed:\n{finished.stdout}{finished.stderr}"
    return finished


class Podman:
    """All that it stores is in `folder`."""

    def __init__(self, folder, user):
        self._folder = folder
        (folder / "containers.conf").write_text(_SETTINGS)
        environment = {
            **dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "TMPDIR"), str(folder)),
            **{name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "STORAGE_DRIVER": "overlay",
            "CONTAINERS_CONF": str(folder / "containers.conf"),
        }
        self._options = {"cwd": folder, "env": environment}
        if user.pw_uid != os.getuid():
            os.chown(folder, user.pw_uid, user.pw_gid)
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def __call__(self, *arguments, **options):
        return run("podman", *arguments, **self._options, **options)

    def build(self):
        with _base_archive().open("rb") as archive:
            self("import", "-", _BASE, stdin=archive)
        (self._folder / "pip.conf").write_text(_pip_settings())
        (self._folder / "dpkg.conf").write_text("force-unsafe-io\n")  # as the real base has it
        self(
            *("build", "--pull=never", "--network=host", f"--build-arg=BASE={_BASE}", f"--tag={IMAGE}"),
            "--format=docker",  # the other format has no HEALTHCHECK
            "--layers=false",
            "--build-arg=CFLAGS=-O0",  # optimising is most of the build's time
            "--jobs=2",  # the two stages begin side by side
            f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro",
            f"--volume={self._folder / 'pip.conf'}:/etc/pip.conf:ro",
            f"--volume={self._folder / 'dpkg.conf'}:/etc/dpkg/dpkg.cfg.d/no-sync:ro",
            self._copy_checkout(),
        )

    @contextlib.contextmanager
    def docker_api(self):
        """Yields a value for DOCKER_HOST."""
        socket = self._folder / "api.sock"
        command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
        with subprocess.Popen(command, **self._options) as service:
            try:
                wait_until(socket.exists, "podman's socket")
                yield f"unix://{socket}"
            finally:
                service.terminate()
                service.wait(PATIENCE_S)

    def close(self):
        self("rm", "--all", "--force", "--time=0", check=False)
        # Containers write as user ids that only podman's namespace can delete for.
        self("unshare", "rm", "-rf", self._folder / ".local", check=False)
        # The process that keeps that namespace open would otherwise stay for ever.
        for pid_file in self._folder.glob("libpod/tmp/pause.pid"):
            run("kill", "-KILL", pid_file.read_text(), check=False)

    def _copy_checkout(self):
        """The checkout may lie where podman's user cannot read."""
        copy = self._folder / "checkout"
        for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        run("chmod", "-R", "a+rX", copy, *self._folder.glob("*.conf"))
        return copy


@contextlib.contextmanager
def podman_with_image():
    # The folder's path is short, since it holds sockets.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        with _machine_lock():
            podman = Podman(Path(folder), _ordinary_user())
        with contextlib.closing(podman):
            podman.build()
            yield podman


def _cache():
    folder = Path.home() / ".cache" / "kbroker-tests"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _machine_lock():
    with (_cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _ordinary_user():
    if os.getuid() != 0:
        return pwd.getpwuid(os.getuid())
    if run("id", _USER, check=False).returncode != 0:
        # useradd gives out the subordinate ids that podman needs only if these files exist.
        for name in ("/etc/subuid", "/etc/subgid"):
            Path(name).touch()
        run("useradd", "--no-create-home", "--shell", "/usr/sbin/nologin", _USER)
    return pwd.getpwnam(_USER)


def _base_archive():
    """Made once for each machine, from the mirror that its apt uses."""
    archive = _cache() / f"{_RELEASE}.tar"
    with _machine_lock():
        if archive.exists():
            return archive
        as_root = ["sudo"] if os.getuid() else []
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Identifier: Packages"]
        mirror = run(*query).stdout.split()[:1]  # with none, debootstrap has a default
        tree, partial = _cache() / "tree", _cache() / "partial.tar"
        run(*as_root, "rm", "-rf", "--one-file-system", tree)
        run(*as_root, "debootstrap", "--variant=minbase", f"--include={_BASE_PACKAGES}", _RELEASE, tree, *mirror)
        run(*as_root, "tar", "-C", tree, "--exclude=./dev/*", "--exclude=*.deb", "-cf", partial, ".")
        run(*as_root, "rm", "-rf", "--one-file-system", tree)
        return partial.rename(archive)


def _pip_settings():
    """The build reaches packages as this machine's pip does."""
    lines = ["[global]", f"cert = {_CERTIFICATES}"]
    listed = run(sys.executable, "-m", "pip", "config", "list").stdout
    found = dict(re.findall(r"^\S+\.(index-url|extra-index-url|trusted-host|proxy)='(.*)'$", listed, re.MULTILINE))
    return "\n".join([*lines, *(f"{name} = {value}" for name, value in found.items()), ""])
