"""Set-ups of well-known projects, each as a script in `setups/` that runs against the image's own scripts."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.container.sandbox import Sandbox
from tests.support.java import SHORT_LIVED_JVM
from tests.support.security import STORE_PASSWORD, Authority

pytestmark = pytest.mark.full

SETUPS = Path(__file__).with_name("setups")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """With stores in /stores: `kafka.p12` and `kafka.jks` hold a key and its CA, `trust.jks` and `ca.pem` the CA."""
    image = Sandbox.lay_out(tmp_path_factory.mktemp("image"))
    authority = Authority(image.root / "stores")
    authority.pkcs12_store("kafka")
    shutil.copy(authority.path, authority.folder / "ca.pem")
    keytool = ["keytool", *(f"-J{option}" for option in SHORT_LIVED_JVM), "-noprompt", "-storepass", STORE_PASSWORD]
    for arguments in (
        f"-importkeystore -srckeystore kafka.p12 -srcstorepass {STORE_PASSWORD} -keystore kafka.jks -deststoretype JKS",
        "-importcert -file ca.pem -keystore trust.jks -storetype JKS",
    ):
        subprocess.run([*keytool, *arguments.split()], cwd=authority.folder, check=True, capture_output=True)
    return image


def run_case(container, script):
    return container.run("bash", "-c", f'source "{SETUPS}/prelude.bash"; {script}')


@pytest.mark.parametrize("script", sorted(SETUPS.glob("*/*.sh")), ids=lambda path: path.stem)
def test_a_set_up_works_with_only_the_image_changed(image, script, tmp_path):
    container = image.copy(tmp_path / "root")
    finished = run_case(container, f'source "{script}"')
    assert finished.returncode == 0, finished.stdout


@pytest.mark.parametrize("check", ["echo a | prints b", "fails true | prints ''", "start false"])
def test_a_check_that_does_not_hold_fails_its_case(image, check, tmp_path):
    assert run_case(image.copy(tmp_path / "root"), f"{check}; true").returncode == 1
