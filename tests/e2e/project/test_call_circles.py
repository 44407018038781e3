"""No source files call each other in a circle, so that each can be understood from those below it."""

import re
import subprocess
from collections import defaultdict
from graphlib import TopologicalSorter

from harness.server import BINARY

# A CloudEvent wraps an event of any format, so decoding one is real recursion.
RECURSION = {"formats_decode"}


def test_no_files_call_each_other_in_a_circle():
    objects = re.findall(r"-o (CMakeFiles/sinter\S+)", (BINARY.parent / "compile_commands.json").read_text())
    command = ["nm", "--print-file-name", "--portability", "--extern-only", *objects]
    defined_in, used_by = {}, defaultdict(set)
    for line in subprocess.check_output(command, cwd=BINARY.parent, text=True).splitlines():
        source, symbol, kind = line.split()[:3]
        if kind == "T":  # only functions: a backend's table is data
            defined_in[symbol] = source
        elif kind == "U" and symbol not in RECURSION:
            used_by[source].add(symbol)
    calls = {source: {defined_in[name] for name in names & defined_in.keys()} for source, names in used_by.items()}

    assert len(calls) > 100
    TopologicalSorter(calls).prepare()  # raises CycleError, which lists the files
