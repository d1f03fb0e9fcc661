"""Whom a TLS connection trusts."""

import ssl
from pathlib import Path


def trusting(ca_file: Path | None = None) -> ssl.SSLContext:
    """That authority, or the system's. The chain and the host's name are always verified."""
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 also demands extensions that a home-made authority lacks, as one from mosquitto's manual does.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
