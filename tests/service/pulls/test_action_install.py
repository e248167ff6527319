"""`scripts/install-in-ci` on images with little in them. Its downloads and installers are stand-ins."""

import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RECORDER = '#!/bin/sh\necho "${0##*/} $*" >> "$CALLS"\n'


@pytest.fixture
def image(tmp_path):
    """A folder of the only programs that there are."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("bash", "cp", "dirname", "gzip", "mkdir", "mktemp", "realpath", "rm", "sed", "tar", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    program(tmp_path / "release/uv", RECORDER)
    return folder


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def install(image):
    here = image.parent
    variables = {"PATH": str(image), "CALLS": str(here / "calls"), "UV_INSTALLER_GITHUB_BASE_URL": here.as_uri()}
    command = [ROOT / "scripts/install-in-ci", here / "venv", "vulkan"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return done, (here / "calls").read_text() if (here / "calls").exists() else ""


def assert_uv_installed(image):
    done, calls = install(image)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"uv venv .*--python >=3\.11 .*/venv\nuv pip install .*constraints.txt .*\[vulkan\]\n", calls)


def test_a_newer_python_beside_an_old_python3(image, tmp_path):
    program(image / "python3", "#!/bin/sh\nexit 1\n")
    make = f'[ "$3" != venv ] || {{ mkdir -p "$4/bin"; cp {tmp_path}/release/uv "$4/bin/pip"; }}'
    program(image / "python3.12", f"#!/bin/sh\n{make}\n")
    assert re.fullmatch(r"pip install .*constraints.txt .*\[vulkan\]\n", install(image)[1])


def test_an_old_python_that_has_pip(image, tmp_path):
    pip = f'[ "$3 $8" = "pip --target" ] && mkdir -p "$9/bin" && cp {tmp_path}/release/uv "$9/bin"'
    program(image / "python3", f"#!/bin/sh\n{pip}\n")
    assert_uv_installed(image)


def test_no_python_at_all(image, tmp_path):
    done, _ = install(image)
    assert done.returncode == 2 and "Add to the image Python 3.11" in done.stderr

    version = re.search(r"(?m)^uv==(.*)", (ROOT / "constraints.txt").read_text())[1]
    (folder := tmp_path / "astral-sh/uv/releases/download" / version).mkdir(parents=True)
    with tarfile.open(folder / f"uv-{platform.machine()}-unknown-linux-musl.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "release", "release")
    (image / "curl").symlink_to(shutil.which("curl"))
    assert_uv_installed(image)
