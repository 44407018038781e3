"""Checks the AWS signature of a request that a proxy has seen, by making it again with botocore."""

from urllib.parse import parse_qs, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


def assert_signed(request, key_id, secret, service, region):
    """Returns the headers that are signed."""
    fields = dict(part.strip().split("=") for part in request.headers["Authorization"].split(" ", 1)[1].split(","))
    headers = {header: request.headers[header] for header in fields["SignedHeaders"].split(";")}
    url = urlsplit(f"http://{headers['host']}{request.target}")
    parameters = {key: value for key, (value,) in parse_qs(url.query, keep_blank_values=True).items()}
    again = AWSRequest(request.method, url._replace(query="").geturl(), headers, request.body, parameters)
    again.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(key_id, secret), service, region)
    expected = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    assert (fields["Credential"], fields["Signature"]) == (signer.scope(again), expected), request.target
    return headers
