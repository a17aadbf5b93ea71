"""A certificate authority whose key is never written down, and ends with this process."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import certifi
import trustme

NODE_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
BUNDLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
"""Each of these variables replaces a client's own list of authorities."""


@cache
def _authority() -> trustme.CA:
    return trustme.CA(organization_name="cacheproof")


def certificate() -> str:
    return _authority().cert_pem.bytes().decode()


@lru_cache(maxsize=256)
def server_context(*hosts: str) -> ssl.SSLContext:
    """It proves to a client that trusts the authority that we are `hosts`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _authority().issue_cert(*hosts).configure_cert(context)
    return context


def write_bundle(variable: str, environ: Mapping[str, str], folder: Path) -> str:
    """A new value for `variable`: a file with our authority and those that were trusted before."""
    if environ.get(variable):
        sources = [environ[variable]]
    elif variable in BUNDLES:
        sources = [certifi.where(), ssl.get_default_verify_paths().cafile or os.devnull]
    else:
        sources = []
    parts = [certificate().encode()]
    for source in sources:
        with suppress(OSError):
            parts.append(Path(source).read_bytes())
    path = folder / f"{variable}.pem"
    path.write_bytes(b"\n".join(parts))
    return str(path)
