"""The demonstration runs, and the include check catches what it should."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.server import BINARY, ROOT, environment
from harness.waiting import DEADLINE_SECONDS, wait_until


def run_script(name, *arguments):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def test_the_demo():
    result = run_script("demo.py", "--sinter", BINARY, "--commits", "15")

    assert result.returncode == 0, result.stderr
    before, requested, automatic = re.findall(r"(\d+) +1500 +\d+ ms", result.stdout)
    assert (before, requested) == ("15", "1")
    assert int(automatic) < 15


@contextmanager
def serving_demo(folder, port, **variables):
    """Yields the process, and what it has printed by the time that it waits for Ctrl-C."""
    output = folder / "output"
    command = [sys.executable, ROOT / "scripts/demo.py", "--sinter", BINARY, "--commits", "2", "--serve"]
    with output.open("w") as file:
        demo = subprocess.Popen(
            [*command, "--port", str(port)],
            env=environment(TMPDIR=str(folder), **variables),
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        wait_until(lambda: "Ctrl-C" in output.read_text() or demo.poll() is not None, "the demo to serve")
        assert demo.poll() is None, output.read_text()
        yield demo, output.read_text()
    finally:
        demo.terminate()
        demo.wait()


def dashboard_port(printed):
    return int(re.search(r"Dashboard +http://127.0.0.1:(\d+)/", printed)[1])


def test_the_demo_serves_what_it_suggests_until_ctrl_c(tmp_path):
    # A server that inherited this variable would not start.
    with serving_demo(tmp_path, 0, SINTER_CONFIG=str(tmp_path / "absent.yaml")) as (demo, printed):
        suggested = re.search(r"another terminal:\n\n(.*?)\n\n", printed, re.DOTALL)[1]
        tried = subprocess.run(
            ["bash", "-ec", suggested], env=environment(no_proxy="127.0.0.1"), capture_output=True, text=True
        )
        assert tried.returncode == 0, tried.stderr
        assert re.search(r"compact +default +demo.neglected +succeeded", tried.stdout)
        assert re.search(r"-1 +you +9.5", tried.stdout)

        (server,) = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does

        assert demo.wait(DEADLINE_SECONDS) == 0
    assert (tmp_path / "output").read_text() == f"{printed}\nSinter has stopped, and its tables are deleted.\n"
    assert list(tmp_path.glob("sinter-demo-*")) == []
    assert not Path(f"/proc/{server}").exists()


def test_the_demo_takes_another_port_if_its_own_is_busy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        busy = occupant.getsockname()[1]

        with serving_demo(tmp_path, busy) as (_, printed):
            assert f"Port {busy} cannot be used" in printed
            assert dashboard_port(printed) != busy
    assert list(tmp_path.glob("sinter-demo-*")) == []


@pytest.mark.parametrize(
    ("source", "include", "allowed"),
    [
        ("engine/a.c", '"base/a.h"', True),
        ("formats/avro/a.c", '"formats/iceberg/a.h"', True),
        ("base/a.c", "<stdio.h>", True),
        ("base/a.c", '"engine/a.h"', False),
        ("state/a.h", '"jobs/a.h"', False),
        ("base/a.c", '"base/../engine/a.h"', False),
        ("unlisted/a.c", "<stdio.h>", False),
    ],
)
def test_the_include_check(tmp_path, source, include, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f"#include {include}\n")

    result = run_script("check-includes", tmp_path)

    assert (result.returncode == 0, source not in result.stderr) == (allowed, allowed)
