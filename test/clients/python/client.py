import json
import os
import sys
import time

import google.auth
from google.auth import compute_engine
from google.auth.transport.requests import Request
from google.oauth2 import id_token

request = Request()


def token_of(credentials):
    headers = {}
    credentials.before_request(request, "GET", "https://service.invalid", headers)
    return headers["authorization"].removeprefix("Bearer ")


def authenticate():
    credentials, project = google.auth.default()
    scoped, _ = google.auth.default(scopes=[os.environ["SCOPE"]])
    report = {
        "detected": isinstance(credentials, compute_engine.Credentials),
        "project": project,
        "scopedToken": token_of(scoped),
    }
    if audience := os.environ["AUDIENCE"]:
        token = id_token.fetch_id_token(request, audience)
        certs = os.environ["OFFLINE_URL"] + "/oauth2/v1/certs"
        report["verifiedEmail"] = id_token.verify_token(token, request, audience, certs)["email"]
    report["token"] = token_of(credentials)
    time.sleep(int(os.environ["PAUSE"]))
    report["laterToken"] = token_of(credentials)
    report["email"] = credentials.service_account_email
    return report


def detect_resource():
    from opentelemetry.resourcedetector.gcp_resource_detector import GoogleCloudResourceDetector

    return dict(GoogleCloudResourceDetector().detect().attributes)


print(json.dumps(detect_resource() if sys.argv[1:] == ["otel"] else authenticate()))
