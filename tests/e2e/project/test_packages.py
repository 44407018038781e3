"""Each kind of installation, made from the build under test, runs Sinter's main job by itself."""

import os
import re
import subprocess

import pytest

from harness import checks, rows, server
from harness.cli import Cli
from harness.server import BINARY, ROOT
from harness.sketch import due

pytestmark = pytest.mark.release
BUILD = BINARY.parent


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def pack(generator, folder, pattern):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder / "packed")
    (package,) = (folder / "packed").glob(pattern)
    return package


def from_the_clone(folder):
    run("cmake", "--install", BUILD, "--strip", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def from_the_tarball(folder):
    run("tar", "--extract", "--file", pack("TGZ", folder, "sinter-*.tar.gz"), "-C", folder)
    (prefix,) = folder.glob("sinter-*")
    return prefix


def from_the_deb(folder):
    package = pack("DEB", folder, "sinter_*.deb")
    run("dpkg-deb", "--raw-extract", package, folder / "root")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libmicrohttpd", "libpq", "libstdc++", "ca-certificates"))
    # The manual lists them for the tarball. Their versions differ between releases.
    libraries = set(re.findall(r"\blib[a-z]+", depends)) - {"libc", "libgcc"}
    assert libraries - set(re.findall(r"\blib[a-z]+", (ROOT / "docs/install.md").read_text())) == set()
    assert {"postinst", "prerm", "postrm"} <= {path.name for path in (folder / "root/DEBIAN").iterdir()}
    return folder / "root/usr"


@pytest.mark.parametrize("install", [from_the_clone, from_the_tarball, from_the_deb])
def test_an_installation_runs_the_main_job(install, unstarted, tmp_path, monkeypatch):
    prefix = install(tmp_path)
    program = prefix / "bin/sinter"
    monkeypatch.setattr(server, "BINARY", program)
    monkeypatch.setattr("harness.cli.BINARY", program)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.chdir(tmp_path)
    unstarted.config = (prefix / "share/sinter/sinter.yaml").read_text()
    table = due(unstarted)
    sinter = unstarted.start()
    cli = Cli(sinter)

    sinter.notify(table)
    assert sinter.wait_until_idle(table)["data-files"] == 1
    cli.run("ingest", "db.t", "-", stdin=b"id,part\n12,a\n")
    assert cli.json("query", "SELECT count(*) FROM db.t")["rows"] == [[13]]
    rows.flush(sinter, table)
    assert checks.ids(table.load()) == list(range(13))

    with open(f"/proc/{sinter.process.pid}/maps") as maps:
        mapped = set(re.findall(r" (/\S+)$", maps.read(), re.MULTILINE))
    assert str(prefix / "lib/sinter/libduckdb.so") in mapped
    for folder in (ROOT, BUILD, (ROOT / ".deps").resolve()):
        assert [path for path in mapped if path.startswith(f"{folder}/")] == []
        assert os.fsencode(f"{folder}/") not in program.read_bytes()
    assert "DuckDB Foundation" in (prefix / "share/doc/sinter/LICENSE.duckdb").read_text()
    assert (prefix / "share/doc/sinter/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert all((prefix / "share/sinter" / name).is_file() for name in ("grafana/sinter.json", "prometheus/alerts.yml"))
    assert sinter.get("/").ok
    assert run("groff", "-man", "-ww", "-z", prefix / "share/man/man1/sinter.1") == ""

    # systemd looks for a bare name only in the system's folders.
    unit = tmp_path / "sinter.service"
    unit.write_text(
        (prefix / "lib/systemd/system/sinter.service").read_text().replace("=sinter serve", f"={program} serve")
    )
    assert "sinter.service" not in run("systemd-analyze", "verify", "--man=no", unit)
