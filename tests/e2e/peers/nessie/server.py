"""A real Nessie on 127.0.0.1, with its commits in memory and its warehouse in a bucket."""

import re
import subprocess

import requests
from pyiceberg.catalog.rest import RestCatalog

from harness.server import ROOT, expect
from harness.waiting import DEADLINE_SECONDS, wait_until

JAVA = ROOT / ".deps/jdk/bin/java"
LISTENING = re.compile(r"Listening on: (http://127\.0\.0\.1:\d+)\D")
START_SECONDS = 240


def settings_for(bucket):
    s3 = "nessie.catalog.service.s3.default-options"
    return {
        "quarkus.http.host": "127.0.0.1",
        "quarkus.http.port": 0,
        "quarkus.management.host": "127.0.0.1",
        "quarkus.management.port": 0,
        "quarkus.otel.sdk.disabled": "true",
        "quarkus.google.cloud.enable-metadata-server": "false",
        "nessie.version.store.type": "IN_MEMORY",
        "nessie.version.store.persist.cache-capacity-mb": 32,
        "nessie.catalog.default-warehouse": "lake",
        "nessie.catalog.warehouses.lake.location": f"{bucket.uri}/warehouse",
        f"{s3}.endpoint": bucket.server.url,
        f"{s3}.region": bucket.properties["s3.region"],
        f"{s3}.path-style-access": "true",
        f"{s3}.access-key": "urn:nessie-secret:quarkus:keys",
        "keys.name": bucket.server.key_id,
        "keys.secret": bucket.server.secret,
    }


class Nessie:
    """`uri` is that of its Iceberg REST catalog. The other methods use Nessie's own API."""

    def __init__(self, directory, bucket):
        jar = next(ROOT.glob(".deps/nessie/*.jar"), None)
        assert jar, "Nessie is missing: run scripts/bootstrap nessie"
        self.bucket = bucket
        self._http = requests.Session()
        self._http.trust_env = False
        options = [f"-D{key}={value}" for key, value in settings_for(bucket).items()]
        command = [JAVA, "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *options, "-jar", jar]
        environment = {"HOME": str(directory), "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        log = directory / "nessie.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=output)

        def listening():
            assert self._process.poll() is None, log.read_text()
            return LISTENING.search(log.read_text())

        try:
            self._url = wait_until(listening, "Nessie to start", seconds=START_SECONDS)[1]
            self._empty = self.hash_of("main")
        except BaseException:
            self.close()
            raise
        self.uri = f"{self._url}/iceberg"

    def _call(self, method, path, **options):
        url = f"{self._url}/api/v2/trees{path}"
        return expect(self._http.request(method, url, timeout=DEADLINE_SECONDS, **options), 200)

    def hash_of(self, ref):
        return self._call("GET", f"/{ref}")["reference"]["hash"]

    def _main_at(self, hash_):
        return {"type": "BRANCH", "name": "main", "hash": hash_}

    def fork_main(self, name, type_="BRANCH"):
        self._call("POST", "", params={"name": name, "type": type_}, json=self._main_at(self.hash_of("main")))

    def reset_main(self, hash_):
        self._call("PUT", f"/main@{self.hash_of('main')}", json=self._main_at(hash_))

    def clear(self):
        self.reset_main(self._empty)
        for ref in self._call("GET", "")["references"]:
            if ref["name"] != "main":
                self._call("DELETE", f"/{ref['name']}@{ref['hash']}")

    def client(self, ref="main"):
        """PyIceberg on a branch, on a tag, or at `main@HASH`."""
        return RestCatalog("default", uri=self.uri, prefix=ref, **self.bucket.properties)

    @property
    def spark_storage(self):
        """The header turns Nessie's remote signing off, which Iceberg 1.12 looks for at another path."""
        return self.bucket.properties | {
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "header.X-Iceberg-Access-Delegation": "vended-credentials",
        }

    def close(self):
        self._process.kill()
        self._process.wait()
        self._http.close()
