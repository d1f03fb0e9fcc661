"""One HTTP request, straight to its host: no proxy, and no redirect that would carry a login elsewhere."""

import base64
import http.client
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from firmware_bridge.transports.address import Address
from firmware_bridge.transports.threads import in_thread

TIMEOUT_SECONDS = 20.0


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


async def get(address: Address, most_bytes: int, headers: Mapping[str, str] | None = None) -> Response:
    """Raises OSError, in words that never quote the URL."""
    try:
        return await in_thread(partial(_get, address, most_bytes, dict(headers or {})))
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"the exchange is not valid HTTP ({type(error).__name__})") from None


def _get(address: Address, most_bytes: int, headers: dict[str, str]) -> Response:
    if address.user:
        login = f"{address.user}:{address.password or ''}"
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    connection = kind(address.host, address.port, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET", address.path or "/", headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read(most_bytes))
    finally:
        connection.close()
