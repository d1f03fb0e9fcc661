"""A whole answer over HTTP, or an OSError in words that quote neither the URL nor the server."""

from collections.abc import Mapping
from http import HTTPStatus

from firmware_bridge.transports.address import Address
from firmware_bridge.transports.http import Response, get

MIB = 2**20


async def get_whole(address: Address, most_bytes: int, headers: Mapping[str, str] | None = None) -> Response:
    """A part of a file must not pass for all of it: its last number may be cut short."""
    response = await get(address, most_bytes + 1, {"User-Agent": "aqgate", **(headers or {})})
    if len(response.body) > most_bytes:
        raise OSError(f"its answer is over {most_bytes // MIB} MiB")
    promised = response.headers.get("Content-Length", "")
    if response.status == HTTPStatus.OK and promised.isdecimal() and len(response.body) < int(promised):
        raise OSError("its answer broke off")
    return response
