"""The Java reporter in integrations/java."""

import shutil
import subprocess

from harness.server import ROOT


def build_jar(directory):
    """Builds a copy of the project as the manual says, and returns the jar."""
    project = directory / "java"
    shutil.copytree(ROOT / "integrations/java", project, ignore=shutil.ignore_patterns("target"))
    subprocess.run(["mvn", "--batch-mode", "--quiet", "package"], cwd=project, check=True)
    return project / "target/sinter-iceberg-reporter.jar"
