"""The program that cluster.StandIn installs as spark-submit. It writes down what it was given, and waits."""

import json
import os
import signal
import sys
import time
from pathlib import Path

here, folder = Path(sys.argv[0]).parent, Path(sys.argv[-1]).parent
still_open = here / "open"  # The end of the test removes it.
orders = here / f"{folder.name}.orders"
if (here / "stubborn").exists():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

# As the JVM does, it has a child.
child = os.fork()
while not child:
    time.sleep(0.1)
    if not still_open.exists():
        os._exit(0)

run = {
    "pids": [os.getpid(), child],
    "supervisor": os.getppid(),
    "arguments": sys.argv[1:],
    "environment": dict(os.environ),
    "modes": [path.stat().st_mode & 0o777 for path in (folder, folder / "job.json")],
    "job": json.loads((folder / "job.json").read_text()),
}
draft = here / f"{os.getpid()}.draft"
draft.write_text(json.dumps(run))
draft.rename(here / f"{folder.name}-{os.getpid()}.run")

while not orders.exists():
    time.sleep(0.02)
    if not still_open.exists():
        sys.exit(1)
ordered = json.loads(orders.read_text())
print(ordered["prints"], file=sys.stderr)
if ordered["report"]:
    (folder / "report.json").write_text(json.dumps(ordered["report"]))
sys.exit(ordered["status"])
