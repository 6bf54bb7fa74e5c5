"""The variables of a program that the gateway starts for its owner. None of the gateway's secrets is among them."""

import os
from collections.abc import Mapping

from pydantic import SecretStr

NETWORK_VARIABLES = frozenset({
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
})  # fmt: skip
"""A subprocess inherits these. Behind a company's proxy, `npx` and `uvx` could not even download it otherwise."""


def with_network_variables(configured: Mapping[str, SecretStr]) -> dict[str, str]:
    own = {key: value.get_secret_value() for key, value in configured.items()}
    # Programs read `https_proxy` and `HTTPS_PROXY` alike, so setting either replaces both.
    inheritable = NETWORK_VARIABLES - {key.upper() for key in own}
    return {key: value for key, value in os.environ.items() if key.upper() in inheritable} | own
