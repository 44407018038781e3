"""ClickHouse, as the library chdb, with the manual's settings."""

from pathlib import Path

from harness import manual
from harness.sql_process import SqlProcess
from peers.scenario import STEPS, SqlEngine


class ClickHouse(SqlProcess, SqlEngine):
    def __init__(self, sinter, bucket=None, token=None):
        super().__init__("clickhouse", Path(__file__).with_name("shell.py"), sinter.directory)
        local, s3 = manual.blocks("ClickHouse", sinter)[:2]
        settings, *databases = manual.statements(local)
        if bucket:
            values = {
                "KEY_ID": bucket.server.key_id,
                "SECRET": bucket.server.secret,
                "S3_ENDPOINT": bucket.server.url,
                "BUCKET": bucket.name,
            }
            for placeholder, value in values.items():
                s3 = s3.replace(placeholder, value)
            databases = [s3, s3.replace("DATABASE lake", "DATABASE fresh").replace("/iceberg'", "/iceberg-fresh'")]
        if token:
            databases = [f"{database}, auth_header = 'Authorization: Bearer {token}'" for database in databases]
        for statement in settings, *databases:
            self.sql(statement)

    def steps(self, version):
        return STEPS if version == 2 else {"create", "insert"}

    def table(self, catalog, name="t"):
        return f"{catalog}.`db.{name}`"

    def create(self, version):
        self.sql(f"""
            CREATE TABLE {self.table("lake")} (id Int64, part String, note Nullable(String)) PARTITION BY part
            SETTINGS iceberg_format_version = {version}
        """)

    def update(self, id_, note):
        self.sql(f"ALTER TABLE {self.table('lake')} UPDATE note = '{note}' WHERE id = {id_}")

    def read(self, catalog):
        found = super().read(catalog)
        # It can answer this from the totals in the metadata.
        assert self.sql(f"SELECT count() FROM {self.table(catalog)}") == [[len(found)]]
        return found

    def find(self, catalog, table, column=None, text=None):
        condition = f"`{column}` = '{text}'" if column else "true"
        return self.sql(f"SELECT * FROM {self.table(catalog, table)} WHERE {condition}")

    def copy(self, source, target):
        self.sql(f"INSERT INTO {self.table('lake', target)} SELECT * FROM {self.table('lake', source)}")
