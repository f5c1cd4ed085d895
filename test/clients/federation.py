"""Uses Google's external_account and impersonation clients against `podmint sts`, and prints what they got."""

import json
import sys

import google.auth.exceptions
import requests
from google.auth import crypt, identity_pool, impersonated_credentials
from google.auth.transport.requests import Request
from google.oauth2 import id_token

url, email, direct_file, linked_file, stranger_file = sys.argv[1:]
SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
AUDIENCE = "https://api.test"
request = Request()


def refreshed(credentials):
    credentials.refresh(request)
    return credentials


def load(file):
    with open(file) as config:
        return refreshed(identity_pool.Credentials.from_info(json.load(config), scopes=SCOPES))


direct = load(direct_file)
acting = refreshed(impersonated_credentials.Credentials(direct, email, SCOPES, iam_endpoint_override=url))
identity = refreshed(impersonated_credentials.IDTokenCredentials(acting, AUDIENCE, include_email=True))
claims = id_token.verify_token(identity.token, request, AUDIENCE, certs_url=f"{url}/oauth2/v1/certs")
certificates = requests.get(f"{url}/robot/v1/metadata/x509/{email}", timeout=30).json()

try:
    load(stranger_file)
    refusal = None
except google.auth.exceptions.RefreshError as error:
    refusal = str(error)

json.dump(
    {
        "direct": direct.token,
        "linked": load(linked_file).token,
        "acting": acting.token,
        "idTokenEmail": claims["email"],
        "signatureVerifies": crypt.verify_signature(b"hello", acting.sign_bytes(b"hello"), certificates.values()),
        "refusal": refusal,
    },
    sys.stdout,
)
