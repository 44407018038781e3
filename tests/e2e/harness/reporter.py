"""The Java reporter in integrations/java."""

import os
import shutil
import subprocess

from harness.jvm import QUICK_JVM_TEXT
from harness.server import ROOT


def build_jar(directory):
    """Builds a copy of the project as the manual says, and returns the jar."""
    project = directory / "java"
    shutil.copytree(ROOT / "integrations/java", project, ignore=shutil.ignore_patterns("target"))
    environment = os.environ | {"MAVEN_OPTS": f"{QUICK_JVM_TEXT} {os.environ.get('MAVEN_OPTS', '')}"}
    subprocess.run(["mvn", "--batch-mode", "--quiet", "package"], cwd=project, env=environment, check=True)
    return project / "target/sinter-iceberg-reporter.jar"
