"""Spark with Iceberg's Java runtime: the second independent writer and reader."""

import os
import sys
from pathlib import Path

from harness.jvm import QUICK_JVM_TEXT, compile_java
from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS

JARS = ROOT / ".deps/jars"


class Spark:
    """One JVM, which many tests share."""

    def __init__(self, directory):
        from pyspark.sql import SparkSession  # Only `scripts/bootstrap spark` installs it.

        jars = sorted(JARS.glob("*.jar"))
        assert jars, "Iceberg's runtime is missing: run scripts/bootstrap spark"
        classes = Path(directory, "classes")
        class_path = os.pathsep.join(map(str, [*jars, classes]))
        compile_java(Path(__file__).with_name("DeltaWriter.java"), class_path, classes)
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        settings = {
            "spark.master": "local[2]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.driver.extraClassPath": class_path,
            "spark.driver.extraJavaOptions": f"{QUICK_JVM_TEXT} -Duser.timezone=UTC",
            # The queries are many and tiny, so compiling and tuning them costs more than it saves.
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.sql.caseSensitive": "true",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(directory),
            "spark.log.level": "ERROR",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self._root = SparkSession.builder.config(map=settings).getOrCreate()

    def attach(self, sinter, **options):
        """A SparkSession in which `db.t` is a table of the server's embedded catalog.

        `options` are further catalog properties, such as a metrics reporter.
        """
        sinter.catalog.create_namespace_if_not_exists("db")
        session = self._root.newSession()
        # JdbcCatalog looks its rows up under the name that Spark gives the catalog.
        session.conf.set("spark.sql.catalog.default", "org.apache.iceberg.spark.SparkCatalog")
        properties = {
            "type": "jdbc",
            "uri": f"jdbc:sqlite:{sinter.catalog_db}?busy_timeout={DEADLINE_SECONDS * 1000}",
            "warehouse": f"file://{sinter.warehouse}",
            "cache-enabled": "false",
            "jdbc.init-catalog-tables": "false",
            **options,
        }
        for name, value in properties.items():
            session.conf.set(f"spark.sql.catalog.default.{name}", value)
        session.conf.set("spark.sql.defaultCatalog", "default")
        session._jvm.org.apache.spark.sql.classic.SparkSession.setActiveSession(session._jsparkSession)
        return session

    def stop(self):
        self._root.stop()
