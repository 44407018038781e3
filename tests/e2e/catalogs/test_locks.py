"""Whatever scripts/bootstrap downloads has a checksum, and a download with another one is refused."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from harness.server import ROOT

LOCKS = ROOT / "requirements/locks"


def pinned_versions(path):
    """With the names in the form that a lock has them."""
    found = re.findall(r"^([\w.-]+)(?:\[.*\])?==([^\s;]+)", path.read_text(), re.MULTILINE)
    return {(re.sub(r"[._]", "-", name.lower()), version) for name, version in found}


@pytest.mark.parametrize("wanted", sorted(ROOT.glob("requirements/*.in")), ids=lambda path: path.stem)
def test_each_python_lock_has_the_versions_that_are_wanted(wanted):
    assert set() < pinned_versions(wanted) <= pinned_versions(LOCKS / f"{wanted.stem}.txt")


def test_each_program_from_conda_forge_is_in_its_lock():
    scripts = [ROOT / "scripts/bootstrap", *ROOT.glob("scripts/lib/**/*.sh")]
    folders = [name for script in scripts for name in re.findall(r"^ +conda_install (\S+)", script.read_text(), re.M)]

    assert "minio" in folders
    for folder in folders:
        for package in (LOCKS / f"conda-{folder}-x86_64.txt").read_text().splitlines():
            assert re.fullmatch(r"\S+=\S+=\S+\[sha256=[0-9a-f]{64}\]", package)


@pytest.fixture
def project(tmp_path):
    """A copy of the installers, with no lock."""
    shutil.copytree(ROOT / "scripts/lib", tmp_path / "scripts/lib")
    (tmp_path / "locks").mkdir()
    (tmp_path / "requirements").mkdir()
    return tmp_path


def install(project, command, **variables):
    libraries = "".join(f"source scripts/lib/{name}.sh; " for name in ("common", "maven", "python"))
    script = f"set -euo pipefail; LOCKS=locks PINNING=false downloads=$PWD; {libraries}{command}"
    environment = os.environ | variables
    return subprocess.run(["bash", "-c", script], cwd=project, env=environment, capture_output=True, text=True)


def test_a_changed_jar_is_not_installed(project):
    (project / "locks/maven.sha256").write_text(f"{hashlib.sha256(b'original').hexdigest()}  a-1.jar\n")
    maven = 'install_java() { :; }; mvn() { local last=${*: -1}; printf %s "$CONTENT" >"${last#*=}/a-1.jar"; }; '

    refused = install(project, maven + "install_artifact jars group:a:1", CONTENT="changed")
    assert (refused.returncode, "a-1.jar" in refused.stderr, list(project.glob(".deps/*/*"))) == (1, True, [])

    assert install(project, maven + "install_artifact jars group:a:1", CONTENT="original").returncode == 0
    assert (project / ".deps/jars/a-1.jar").read_text() == "original"


def test_a_changed_wheel_is_not_installed(project):
    with zipfile.ZipFile(project / "a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
    (project / "requirements/a.in").write_text("a==1\n")
    (project / "locks/a.txt").write_text(f"a==1 --hash=sha256:{hashlib.sha256(b'original').hexdigest()}\n")
    python = project / ".deps/venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)

    refused = install(project, "pip_install a --dry-run --no-index --find-links .")

    assert (refused.returncode, "DO NOT MATCH THE HASHES" in refused.stderr) == (1, True), refused.stderr
    assert not (project / ".deps/venv/.installed-a").exists()
