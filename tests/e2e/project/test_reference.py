"""The manual names every key, table setting, reason code and metric that the server has."""

import re

from harness.server import ROOT, expect, table_path
from harness.sketch import Sketch


def assert_documented(names, page="configuration.md"):
    reference = (ROOT / "docs" / page).read_text()
    assert names
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_server_keys():
    assert_documented(re.findall(r'\{"([a-z-]+)", [^,]+, KIND_', (ROOT / "cli/config.c").read_text()))


def test_reason_codes():
    assert_documented(re.findall(r'\] = "(.+)",', (ROOT / "evaluator/reason.c").read_text()))


def test_table_settings(sinter):
    settings = expect(sinter.get(f"{table_path(Sketch(sinter).publish())}/settings"), 200)["settings"]

    assert_documented([setting["name"] for setting in settings])


def test_metrics(sinter):
    assert_documented(re.findall(r"^# TYPE (\w+)", sinter.get("/metrics").text, re.MULTILINE), "monitoring.md")
