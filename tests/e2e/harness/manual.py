"""The settings that the manual gives, so that tests run what readers are told to."""

import re

from harness.server import ROOT

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
EXAMPLE_URL = "http://127.0.0.1:8420"


def blocks(heading, sinter, page="engines"):
    """The text of each code block directly under that heading, with the server's URL in place of the example's."""
    text = (ROOT / f"docs/{page}.md").read_text()
    found = [
        block[2].replace(EXAMPLE_URL, sinter.url)
        for block in FENCED.finditer(text)
        if HEADING.findall(FENCED.sub("", text[: block.start()]))[-1] == heading
    ]
    assert found, f"docs/{page}.md has no code under {heading}"
    return found


def properties(block):
    lines = (line for line in block.splitlines() if line and not line.startswith("#"))
    return dict(line.split("=", 1) for line in lines)


def statements(block):
    return [statement.strip() for statement in block.split(";\n") if statement.strip()]
