"""DuckDB with its Iceberg extension, as a client of /iceberg and /iceberg-fresh."""

from pathlib import Path

from harness import manual
from harness.sql_process import SqlProcess


def properties(version):
    """The clause of CREATE TABLE for a table that only requested jobs compact."""
    return f"WITH ('format-version' = {version}, 'self-optimizing.enabled' = 'false')"


class DuckDb(SqlProcess):
    """Has the catalogs `lake` and `fresh`, as the manual attaches them unless other statements are given."""

    def __init__(self, sinter, attach=None):
        super().__init__("duckdb-iceberg", Path(__file__).with_name("duckdb_shell.py"))
        for statement in manual.statements(attach or manual.blocks("DuckDB", sinter)[0]):
            self.sql(statement)
