"""Fails a server's system calls on files, through the library that tests/preload builds."""

import ctypes
import mmap
import os
from pathlib import Path
from typing import NamedTuple

from harness.server import preloading

KILL = 0
FOR_GOOD = 2**62
KINDS = ("write", "sync", "truncate", "rename", "link", "unlink", "mkdir")


class _Plan(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("first", "last", "calls", "hits")),
        ("seen", ctypes.c_int64 * len(KINDS)),
        *((name, ctypes.c_int64) for name in ("kinds", "error", "call")),
        ("prefix", ctypes.c_char * 4096),
        ("path", ctypes.c_char * 4096),
    )


class Hit(NamedTuple):
    call: str
    path: Path
    killed: bool


class FailingDisk:
    """Takes effect at the server's next start. From then on it can be steered while the server runs."""

    def __init__(self, server):
        self._data_dir = server.data_dir.resolve()
        path = server.directory / "failing-disk"
        path.write_bytes(bytes(ctypes.sizeof(_Plan)))
        with path.open("r+b") as file:
            self._plan = _Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        server.env.update(preloading("failing_disk"), FAILING_DISK=str(path))

    def fail(self, nth, error, *, count=1, under="", kinds=KINDS):
        """Hits the nth call of those kinds with an errno or KILL, and then calls of any kind, `count` in all.

        `under` begins a path in the data directory.
        """
        plan = self._plan
        plan.first = plan.calls = plan.hits = 0
        plan.seen[:] = [0] * len(KINDS)
        plan.kinds = sum(1 << KINDS.index(kind) for kind in kinds)
        plan.prefix = os.fsencode(f"{self._data_dir}/{under}")
        plan.error, plan.last = error, nth + count - 1
        plan.first = nth

    def count(self, action, *, under):
        """Runs the action unharmed, and returns how many calls of each kind it made."""
        self.fail(1, KILL, under=under, kinds=())
        action()
        self.heal()
        return {kind: seen for kind, seen in zip(KINDS, self._plan.seen, strict=True) if seen}

    @property
    def hits(self):
        return self._plan.hits

    def heal(self):
        """Returns the first call that has been hit since `fail`, if any."""
        plan = self._plan
        plan.first = 0
        hits, plan.hits = plan.hits, 0
        return Hit(KINDS[plan.call], Path(os.fsdecode(plan.path)), plan.error == KILL) if hits else None
