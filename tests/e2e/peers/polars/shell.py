"""Runs in .deps/polars. The argument is the manual's code, which makes the SQL context `sql`.

Each line of input is a statement, or an object whose member `python` makes a lazy frame. Each line of output is its
outcome. Both are JSON.
"""

import json
import sys


def main():
    names = {}
    exec(sys.argv[1], names)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            frame = names["sql"].execute(request) if isinstance(request, str) else eval(request["python"], names)
            outcome = {"rows": frame.collect().rows()}
        except Exception as error:
            outcome = {"error": repr(error)}
        print(json.dumps(outcome, default=str), flush=True)


if __name__ == "__main__":
    main()
