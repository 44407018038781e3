"""Iceberg's REST Compatibility Kit, against the embedded catalog."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.rest import class_path
from harness.server import ROOT

# docs/engines.md gives the reasons.
LEFT_OUT = {
    "createTableInUniqueLocation",
    "testNamespaceWithDot",
    "testTableNameWithDot",
    "createAndDropEmptyNamespace",
    "namespacePropertiesOnEmptyNamespace",
    "listNamespacesWithEmptyNamespace",
    "listTablesInEmptyNamespace",
}


@pytest.mark.spark
def test_the_catalog_tests_pass(sinter, tmp_path):
    jars = sorted((ROOT / ".deps/rest-kit").glob("*.jar"))
    assert jars, "the kit is missing: run scripts/bootstrap spark"
    path = os.pathsep.join([str(tmp_path), *map(str, jars), class_path()])
    source = Path(__file__).parents[1] / "harness/rest-kit/Kit.java"
    subprocess.run(["javac", "-proc:none", "-nowarn", "-cp", path, "-d", tmp_path, source], check=True)
    properties = {
        "rck.local": "false",
        "uri": f"{sinter.url}/iceberg",
        "warehouse": "default",
        "kit.location": f"file:{sinter.warehouse}/chosen",
        "java.io.tmpdir": tmp_path,
    }
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *(f"-D{k}={v}" for k, v in properties.items())]
    launcher = ["-cp", path, "org.junit.platform.console.ConsoleLauncher", "execute", "--details=summary"]
    selection = ["--select-class", "org.apache.iceberg.rest.Kit", "--reports-dir", tmp_path]

    run = subprocess.run([*java, *launcher, *selection], capture_output=True, text=True, check=False)

    assert run.returncode == 0, run.stdout + run.stderr
    cases = list(ElementTree.parse(tmp_path / "TEST-junit-jupiter.xml").iter("testcase"))
    assert {case.attrib["name"].partition("(")[0] for case in cases if case.find("skipped") is not None} == LEFT_OUT
    assert len(cases) >= 100
