"""Runs in .deps/clickhouse. Each line of input is a statement, and each line of output its outcome, as JSON."""

import json
import os
import sys
from pathlib import Path

import chdb


def main():
    # Local tables must lie inside ClickHouse's user_files_path, which for chdb is the working directory.
    os.chdir(sys.argv[1])
    connection = chdb.connect(f"clickhouse?config-file={Path(__file__).with_name('config.xml')}")
    connection.query("SET output_format_json_quote_64bit_integers = 0")
    for line in sys.stdin:
        try:
            text = connection.query(json.loads(line), "JSONCompactEachRow").bytes()
            outcome = {"rows": [json.loads(row) for row in text.splitlines()]}
        except RuntimeError as error:
            outcome = {"error": str(error)}
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main()
