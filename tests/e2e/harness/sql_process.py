"""An engine in a Python environment and a process of its own."""

import json
import subprocess

from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS


class SqlError(Exception):
    pass


class SqlProcess:
    """Runs a script that reads a statement from each line, and answers with a line that has `rows` or `error`."""

    def __init__(self, environment, script, *arguments):
        python = ROOT / ".deps" / environment / "bin/python"
        assert python.exists(), f".deps/{environment} is missing: run scripts/bootstrap"
        self._process = subprocess.Popen(
            [python, "-I", script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"AWS_EC2_METADATA_DISABLED": "true"},
        )

    def sql(self, statement):
        print(json.dumps(statement), file=self._process.stdin, flush=True)
        outcome = json.loads(self._process.stdout.readline())
        if "error" in outcome:
            raise SqlError(outcome["error"])
        return outcome["rows"]

    def ids(self, source):
        return sorted(id_ for (id_,) in self.sql(f"SELECT id FROM {source}"))

    def close(self):
        self._process.communicate(timeout=DEADLINE_SECONDS)
