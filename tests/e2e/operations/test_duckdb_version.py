"""Sinter refuses a DuckDB library that it was not tested with."""

from harness.checks import start_refusal
from harness.cli import FAILED, Cli
from harness.server import preloading

MESSAGE = "libduckdb.so is DuckDB v1.5.60, but Sinter was tested only with v1.5.6"


def test_the_server_does_not_start_and_changes_nothing(unstarted):
    unstarted.env.update(preloading("other_duckdb"))

    assert MESSAGE in start_refusal(unstarted)
    assert list(unstarted.data_dir.iterdir()) == []


def test_the_check_says_so(unstarted, monkeypatch):
    for name, value in preloading("other_duckdb").items():
        monkeypatch.setenv(name, value)

    findings = Cli().json("check", *unstarted.flags, code=FAILED)["findings"]

    failures = [finding for finding in findings if finding["outcome"] != "ok" and finding["subject"] == "DuckDB"]
    assert [MESSAGE in failure["message"] for failure in failures] == [True]
