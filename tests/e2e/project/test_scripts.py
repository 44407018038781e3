"""The demonstration runs, and the include check catches what it should."""

import re
import subprocess
import sys

import pytest

from harness.server import BINARY, ROOT, environment


def run_script(name, *arguments):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def test_the_demo():
    result = run_script("demo.py", "--sinter", BINARY, "--commits", "15")

    assert result.returncode == 0, result.stderr
    before, requested, automatic = re.findall(r"(\d+) +1500 +\d+ ms", result.stdout)
    assert (before, requested) == ("15", "1")
    assert int(automatic) < 15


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
