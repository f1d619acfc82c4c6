"""Verifies an identity token as a relying party would: from its issuer's URL alone."""

import json
import sys
import urllib.request

import jwt


def verify(issuer: str, audience: str, token: str) -> str:
    with urllib.request.urlopen(f"{issuer}/.well-known/openid-configuration") as reply:
        discovery = json.load(reply)
    key = jwt.PyJWKClient(discovery["jwks_uri"]).get_signing_key_from_jwt(token)
    claims = jwt.decode(
        token,
        key.key,
        algorithms=discovery["id_token_signing_alg_values_supported"],
        audience=audience,
        issuer=discovery["issuer"],
        options={"require": ["exp", "iat", "nbf", "sub", "jti"]},
    )
    return str(claims["cloud_agent_id"])


if __name__ == "__main__":
    try:
        print(verify(*sys.argv[1:]))
    except jwt.PyJWTError as error:
        print(type(error).__name__)
