"""Runs in .deps/duckdb-iceberg. Each line of input is a statement, and each line of output its outcome, as JSON."""

import json
import sys
from importlib.resources import files

import duckdb

OFFLINE = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}


def main():
    connection = duckdb.connect(config={**OFFLINE, "threads": 1})
    for name in ("httpfs", "avro", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.load_extension(str(folder / f"{name}.duckdb_extension"))
    for line in sys.stdin:
        try:
            outcome = {"rows": connection.execute(json.loads(line)).fetchall()}
        except duckdb.Error as error:
            outcome = {"error": str(error)}
        print(json.dumps(outcome, default=str), flush=True)


if __name__ == "__main__":
    main()
