"""The alert rules and the Grafana dashboard fit what a real Prometheus scrapes."""

import json
import re
from contextlib import closing

import yaml

from harness import rows, tables
from harness.prometheus import RULES, Prometheus, promtool
from harness.server import ROOT
from harness.sketch import Sketch, filled
from harness.waiting import wait_until

RULE_TESTS = RULES.with_name("alerts_test.yml")
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
GRAFANA = json.loads((ROOT / "integrations/grafana/sinter.json").read_text())
TARGETS = [target for panel in GRAFANA["panels"] for target in panel.get("targets", ())]
SELECTOR = re.compile(r"\b(?:up|sinter_\w+|process_\w+)\b(?:\{.*?\})?")


def interpolated(expression):
    """As Grafana would send it."""
    return expression.replace("$instance", ".+").replace("$__rate_interval", "1m").replace("$__range", "1h")


def test_each_alert_is_tested_and_documented():
    promtool("test", "rules", RULE_TESTS)

    checks = [check for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for check in test["alert_rule_test"]]
    names = {rule["alert"] for rule in ALERTS}
    assert {(check["alertname"], bool(check["exp_alerts"])) for check in checks} == {
        (name, firing) for name in names for firing in (False, True)
    }
    assert set(re.findall(r"`(Sinter\w+)`", (ROOT / "docs/monitoring.md").read_text())) == names


def test_prometheus_scrapes_every_series_that_is_named(unstarted, catalog, tmp_path):
    unstarted.config["auth"] = {"tokens": [{"token": role, "roles": [role]} for role in ("read", "admin")]}
    unstarted.http.headers["Authorization"] = "Bearer admin"
    sinter = unstarted.start("wal.sync=fail@2")

    with closing(Prometheus(tmp_path, sinter, "read")) as prometheus:
        table = filled(sinter, 'db.a "b" \\', rows.MANUAL, a=3)
        sinter.refresh(Sketch(sinter, "db.blocked", {"self-optimizing.target-size": "?"}).publish())
        rows.post_ids(sinter, table, [10, 11])
        sinter.post("/api/v1/catalogs", json={"name": "lost", "uri": f"sqlite:///{tmp_path}/absent/catalog.db"})
        sinter.config["discovery-interval"] = "1h"
        sinter.reload()
        wait_until(lambda: prometheus.query("count_over_time(sinter_build_info[1m]) > 1"), "two scrapes")
        sinter.compact(table)
        assert rows.send(sinter, table, tables.simple_rows([12])).status_code == 503
        wait_until(lambda: prometheus.query("sinter_wal_up == 0"), "a scrape after that")

        assert [value for _, value in prometheus.query("sinter_wal_backlog_rows")] == [2]
        assert 'a "b" \\' in [labels["table"] for labels, _ in prometheus.query("sinter_table_health")]
        assert {labels["catalog"]: up for labels, up in prometheus.query("sinter_catalog_up")} == {
            "default": 1,
            "lost": 0,
        }

        variables = [variable["query"] for variable in GRAFANA["templating"]["list"]]
        expressions = [interpolated(item["expr"]) for item in ALERTS + TARGETS] + variables
        selectors = {selector for expression in expressions for selector in SELECTOR.findall(expression)}
        assert len(selectors) > 40
        assert [selector for selector in selectors if not prometheus.query(selector)] == []

        for target in TARGETS:
            series = prometheus.query(interpolated(target["expr"]))
            assert series, target
            assert set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))) <= series[0][0].keys(), target

        def active():
            return {labels["alertname"] for labels, _ in prometheus.query("ALERTS")} - {"SinterServerErrors"}

        expected = {"SinterWalStopped", "SinterTablesBlocked", "SinterTableProblems", "SinterCatalogDown"}
        wait_until(lambda: active() == expected, "the alerts to be pending")
        assert {rule["health"] for rule in prometheus.get("rules")["groups"][0]["rules"]} == {"ok"}
