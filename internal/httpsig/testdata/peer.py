"""The other end of a callback, on http-message-signatures: peer.py KEY-FILE send|verify URL BODY."""

import base64
import json
import sys

import requests
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from http_message_signatures import HTTPMessageSigner, HTTPMessageVerifier, HTTPSignatureKeyResolver, algorithms

key_file, action, url, text = sys.argv[1:]
body = text.encode()
with open(key_file) as f:
    jwk = json.load(f)
key = Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(jwk["d"] + "="))


class Keys(HTTPSignatureKeyResolver):
    def resolve_private_key(self, key_id):
        return key

    def resolve_public_key(self, key_id):
        return {jwk["kid"]: key.public_key()}[key_id]


if action == "send":
    headers = {
        "content-type": "application/json",
        "ce-source": "notices",
        "ce-id": "E-01",
        "ce-type": "aviso.entregado",
        "ce-time": "2026-09-24T08:00:00Z",
        "postern-version": "1",
        "postern-key": "R%20%C3%B1",
    }
    request = requests.Request("POST", url, headers=headers, data=body).prepare()
    HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=Keys()).sign(
        request, body=body, key_id=jwk["kid"], covered_component_ids=("@method", "@authority", "@target-uri", *headers)
    )
    session = requests.Session()
    session.trust_env = False
    response = session.send(request)
    print(response.status_code, response.content.decode())
else:
    headers = {name: values[0] for name, values in json.load(sys.stdin).items()}
    request = requests.Request("POST", url, headers=headers, data=body).prepare()
    verifier = HTTPMessageVerifier(signature_algorithm=algorithms.ED25519, key_resolver=Keys())
    (result,) = verifier.verify(request, body=body, expect_tag="postern")
    print(*(name.strip('"') for name in result.covered_components if name != '"@signature-params"'))
