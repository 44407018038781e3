"""`sinter check` finds what is wrong, says what to fix, and changes nothing."""

import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import yaml

from harness import rows, tables
from harness.certificates import new_identity
from harness.cli import FAILED, Cli
from harness.proxy import FaultProxy, answer
from harness.s3 import s3_error
from harness.server import BINARY, environment, expect
from harness.sketch import filled


def check(server, *flags, code=0, **config):
    """What is not well, by subject, with the server's configuration so amended."""
    path = server.directory / "check.yaml"
    path.write_text(yaml.safe_dump(server.config | config))
    report = Cli().json("check", "--config", path, *server.flags, *flags, code=code)
    server.findings = {finding["subject"]: finding["message"] for finding in report["findings"]}
    return {
        finding["subject"]: f"{finding['outcome']}: {finding['message']}: {finding['fix']}"
        for finding in report["findings"]
        if finding["outcome"] != "ok" and "Make room" not in str(finding["fix"])
    }


def test_a_new_installation_passes_and_nothing_is_made(tmp_path):
    text = Cli().text("check", "--listen", "127.0.0.1:0", cwd=tmp_path)

    assert "ok       data-dir: ./sinter-data will be created\n" in text
    assert list(tmp_path.iterdir()) == []


def test_the_host_and_the_file(unstarted, tmp_path):
    one, other = new_identity(tmp_path, "one"), new_identity(tmp_path, "other")
    (tmp_path / "file").touch()
    (unstarted.data_dir / "state.db").write_bytes(b"not a database" * 100)

    assert '"workers"' in check(unstarted, code=FAILED, wokrers=1)["configuration"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        problems = check(
            unstarted,
            f"--listen=127.0.0.1:{taken.getsockname()[1]}",
            code=FAILED,
            tls={"certificate": str(one.certificate), "key": str(other.key)},
            **{"scratch-dir": str(tmp_path / "file/scratch")},
        )
    assert set(problems) == {"listen", "tls", "scratch-dir", "state"}
    assert "in use" in problems["listen"]
    assert "backup" in problems["state"]

    (unstarted.data_dir / "state.db").unlink()
    with closing(sqlite3.connect(unstarted.data_dir / "state.db")) as state:
        state.execute("PRAGMA user_version = 9999")
    assert "newer Sinter" in check(unstarted, code=FAILED)["state"]


def test_sparks_program(unstarted):
    def with_spark(submit, code):
        return check(unstarted, code=code, spark={"master": "local[1]", "submit": submit})

    assert with_spark("sh", 0) == with_spark("/bin/sh", 0) == {}
    assert "not on PATH" in with_spark("absent-submit", FAILED)["spark.submit"]
    assert "cannot be run" in with_spark(__file__, FAILED)["spark.submit"]


def test_a_log_that_the_user_cannot_open(tmp_path):
    # Root's capabilities would let it open anything.
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*powerless, BINARY, "check", "--data-dir", tmp_path, "--listen", "127.0.0.1:0"]
    (tmp_path / "wal").mkdir()
    (segment := tmp_path / "wal/0000000000000001.wal").touch(0o400)

    refused = subprocess.run(command, env=environment(), capture_output=True, text=True)
    segment.chmod(0o600)

    assert f"failed   wal: cannot use {segment}" in refused.stdout
    assert (refused.returncode, subprocess.run(command, env=environment()).returncode) == (FAILED, 0)


def test_catalogs_beside_a_running_server(sinter, tmp_path):
    table = filled(sinter, a=1)
    own = sinter.catalog_properties
    address = f"--listen={sinter.url.removeprefix('http://')}"

    assert check(sinter, address) == {}
    assert sinter.findings["catalog default"] == "1 table, 1 managed"
    assert sinter.findings["table default.db.t"] == f"{table.location} can be read and written"
    assert "manage" in check(sinter, catalog={"default": own})["catalog default"]
    assert "default.db.*" in check(sinter, catalog={"default": own | {"manage": ["default.db.*"]}})["catalog default"]

    expect(sinter.post("/api/v1/catalogs", json={"name": "misnamed", **own}), 201)
    tables.local(table.snapshots[table.head]["manifest-list"]).unlink()
    with FaultProxy() as rest:
        rest.on(None, "", answer(401, '{"error": {"message": "who are you", "type": "NotAuthorizedException"}}'))
        catalogs = {
            "default": own | {"manage": ["*"]},
            "absent": {"uri": f"sqlite:///{tmp_path}/absent.db"},
            "rest": {"uri": rest.url, "token": "never-shown"},
        }
        problems = check(sinter, code=FAILED, catalog=catalogs)
    assert "name that its writers use" in problems["catalog misnamed"]
    assert "absent.db" in problems["catalog absent"]
    assert "catalog absent" not in problems["catalog absent"]
    assert "credentials" in problems["catalog rest"]
    assert table.snapshots[table.head]["manifest-list"].removeprefix("file://") in problems["table default.db.t"]
    assert "never-shown" not in str(problems)
    assert list(tmp_path.iterdir()) == []


def test_s3_is_tried_and_the_log_is_not_fenced_off(unstarted, s3_catalog, bucket):
    table = rows.create(s3_catalog)
    tables.append(table, tables.simple_rows([1]))
    unstarted.config["wal"] = {"location": f"{bucket.uri}/log", **bucket.proxied_properties}
    sinter = unstarted.start()
    before = bucket.keys()

    assert check(sinter) == {}
    assert bucket.keys() == before
    rows.post_ids(sinter, table, [2])
    assert rows.queried_ids(sinter) == [1, 2]

    bucket.proxy.on("PUT", "_sinter-check", s3_error(403, "AccessDenied"))
    problems = check(sinter, code=FAILED)
    assert set(problems) == {"wal.location", "table default.db.t"}
    assert all(part in problems["table default.db.t"] for part in ("AccessDenied", "s3:PutObject"))
    assert check(sinter, "--observe", wal={}) == {}


def test_a_damaged_metadata_file_is_told_from_a_missing_one(unstarted, s3_catalog, bucket):
    key = bucket.key(rows.create(s3_catalog).metadata_location)

    for content in (b"not JSON", b'{"format-version": 2}'):
        bucket.put(key, content)
        assert "Restore that file" in check(unstarted, code=FAILED)["table default.db.t"]
    bucket.delete(key)
    assert "s3.endpoint" in check(unstarted, code=FAILED)["table default.db.t"]
