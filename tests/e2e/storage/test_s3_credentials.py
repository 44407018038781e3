"""Where S3 credentials come from. The keys are the real server's; the agents that hand them out are mocks."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from harness import checks, queries, rows, tables
from harness.proxy import FaultProxy, Response, answer
from harness.s3 import s3_error


@pytest.fixture
def table(unstarted, s3_catalog):
    """In a catalog for which the server has no keys."""
    properties = unstarted.config["catalog"]["default"]
    del properties["s3.access-key-id"], properties["s3.secret-access-key"]
    return tables.fragmented(s3_catalog, 2)


@pytest.fixture
def agent():
    with FaultProxy() as mock:
        yield mock


def issue(s3_server, lifetime=timedelta(hours=1)):
    keys = s3_server.temporary_keys()
    return keys | {"Token": keys["SessionToken"], "Expiration": f"{datetime.now(UTC) + lifetime:%FT%T.%fZ}"}


def signers(bucket):
    return {request.headers["Authorization"].split("=")[1].split("/")[0] for request in bucket.proxy.requests}


def assert_works_with(sinter, bucket, table, *keys):
    sinter.compact(table)
    assert checks.ids(table) == rows.queried_ids(sinter) == list(range(4))
    assert signers(bucket) == {each["AccessKeyId"] for each in keys}
    shown = sinter.log + sinter.get("/api/v1/catalogs").text
    assert not any(each[name] in shown for each in keys for name in ("SecretAccessKey", "Token"))


def test_environment_keys_stay_out_of_query_workers(unstarted, bucket, table):
    keys = issue(bucket.server)
    unstarted.env |= {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["Token"],
    }
    sinter = unstarted.start()

    assert_works_with(sinter, bucket, table, keys)

    (worker,) = queries.workers(sinter)
    assert b"AWS_" not in Path(f"/proc/{worker}/environ").read_bytes()
    assert not queries.ask(sinter, "SELECT getenv('AWS_SECRET_ACCESS_KEY')").ok
    assert not queries.ask(sinter, f"FROM read_text('{sinter.directory}/sinter.yaml')").ok


def test_a_profile_that_assumes_a_role(unstarted, bucket, table, tmp_path):
    server = bucket.server
    (tmp_path / "credentials").write_text(
        f"[default]\naws_access_key_id=wrong\naws_secret_access_key=wrong\n\n# the real one\n[ base ]\r\n"
        f"aws_access_key_id = {server.key_id}\r\naws_secret_access_key = {server.secret}\r\n"
    )
    (tmp_path / "config").write_text(
        "[profile lake]\nrole_arn = arn:minio:iam:::role/test\nsource_profile = base\ns3 =\n  source_profile = no\n",
        encoding="utf-8-sig",  # with a byte order mark, as editors on Windows may save it
    )
    unstarted.env |= {
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_PROFILE": "lake",
        "AWS_ENDPOINT_URL_STS": server.url,
    }

    unstarted.start().compact(table)

    (signer,) = signers(bucket)
    assert signer not in (server.key_id, "wrong")
    assert checks.ids(table) == list(range(4))


@pytest.mark.parametrize("named_by", ["AWS_PROFILE", "s3.profile-name"])
def test_a_profile_with_only_a_region_leaves_the_keys_to_the_container(
    unstarted, bucket, table, agent, tmp_path, named_by
):
    keys, properties = issue(bucket.server), unstarted.config["catalog"]["default"]
    agent.on("GET", "/keys", answer(200, json.dumps(keys)))
    (tmp_path / "config").write_text(f"[profile lake]\nregion = {properties.pop('s3.region')}\n")
    del properties["client.region"]
    unstarted.env |= {
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{agent.url}/keys",
    }
    (unstarted.env if named_by == "AWS_PROFILE" else properties)[named_by] = "lake"

    assert_works_with(unstarted.start(), bucket, table, keys)


def test_a_profile_that_cannot_give_its_identity_is_not_replaced_by_another(unstarted, table, agent, tmp_path):
    (tmp_path / "config").write_text(
        "[profile sso]\nsso_session = work\n[profile half]\naws_access_key_id = id\n"
        "[profile role]\nrole_arn = arn:aws:iam::1:role/lake\nsource_profile = bare\n"
        "[profile bare]\nregion = eu-west-1\n"
    )
    unstarted.env |= {
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": agent.url,
        "AWS_ENDPOINT_URL_STS": agent.url,
    }
    sinter = unstarted.start()

    for profile, naming in {
        "typo": "'typo' is in neither",
        "sso": "'sso' needs keys",
        "half": "'half' needs keys",
        "role": "'bare' needs keys",
    }.items():
        sinter.config["catalog"]["default"]["s3.profile-name"] = profile
        sinter.reload()
        assert naming in queries.refusal(sinter, "FROM db.t", 503)
    assert agent.requests == []


def test_web_identity(unstarted, bucket, table, agent, tmp_path):
    keys = issue(bucket.server)
    members = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    result = f"<AssumeRoleWithWebIdentityResult><Credentials>{members}</Credentials></AssumeRoleWithWebIdentityResult>"
    agent.on("POST", "/", answer(200, f"<Response xmlns='urn:sts'>{result}</Response>"))
    (tmp_path / "token").write_text("header.claims+/=.signature\n")
    unstarted.env |= {
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
        "AWS_ROLE_ARN": "arn:aws:iam::1:role/lake",
        "AWS_ENDPOINT_URL_STS": agent.url,
    }

    assert_works_with(unstarted.start(), bucket, table, keys)

    (request,) = agent.requests
    form = parse_qs(request.body.decode())
    assert form["Action"] == ["AssumeRoleWithWebIdentity"]
    assert form["RoleArn"] == ["arn:aws:iam::1:role/lake"]
    assert form["WebIdentityToken"] == ["header.claims+/=.signature"]


def test_a_container_role_is_renewed_when_s3_calls_it_expired(unstarted, bucket, table, agent, tmp_path):
    first, second = issue(bucket.server), issue(bucket.server)
    agent.on("GET", "/keys", answer(200, json.dumps(first)), 1)
    agent.on("GET", "/keys", answer(200, json.dumps(second)))
    bucket.proxy.on("PUT", r"\.parquet", s3_error(400, "ExpiredToken"), 1)
    (tmp_path / "token").write_text("pod-token\n")
    unstarted.env |= {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{agent.url}/keys",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(tmp_path / "token"),
    }

    assert_works_with(unstarted.start(), bucket, table, first, second)

    assert [request.headers["Authorization"] for request in agent.requests] == ["pod-token"] * 2


def test_an_instance_role_is_renewed_at_its_end(unstarted, bucket, table, agent):
    first, second = issue(bucket.server, timedelta(seconds=-1)), issue(bucket.server)

    def in_session(body):
        return lambda request, _: (
            Response(200, body.encode()) if request.headers["X-aws-ec2-metadata-token"] == "session" else Response(401)
        )

    agent.on("PUT", "^/latest/api/token$", answer(200, "session"))
    agent.on("GET", "^/latest/meta-data/iam/security-credentials/$", in_session("lake\n"))
    agent.on("GET", "/security-credentials/lake$", in_session(json.dumps(first)), 1)
    agent.on("GET", "/security-credentials/lake$", in_session(json.dumps(second)))
    unstarted.env |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": agent.url, "AWS_EC2_METADATA_DISABLED": "false"}

    assert_works_with(unstarted.start(), bucket, table, first, second)

    assert len(agent.seen("PUT")) == 2


def test_missing_and_wrong_keys_are_explained_and_a_reload_mends_them(unstarted, bucket, table):
    sinter = unstarted.start()
    assert "no AWS credentials" in queries.refusal(sinter, "FROM db.t", 503)
    assert bucket.proxy.requests == []

    sinter.config["catalog"]["default"] |= bucket.proxied_properties | {"s3.secret-access-key": "not-the-secret"}
    sinter.reload()
    message = queries.refusal(sinter, "FROM db.t", 503)
    assert "SignatureDoesNotMatch" in message
    assert "not-the-secret" not in message + sinter.log + sinter.get("/api/v1/catalogs").text

    sinter.config["catalog"]["default"] |= bucket.proxied_properties
    sinter.reload()
    assert rows.queried_ids(sinter) == list(range(4))


def test_a_redirect_is_not_followed(unstarted, bucket, s3_catalog, agent):
    tables.fragmented(s3_catalog, 1)
    bucket.proxy.on("GET", "", answer(307, headers={"Location": f"{agent.url}/elsewhere"}))

    assert "307" in queries.refusal(unstarted.start(), "FROM db.t", 503)
    assert agent.requests == []
