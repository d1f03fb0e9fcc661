"""One HTTP request, straight to its host: no proxy, and no redirect that would carry a login elsewhere.

The loop moves the bytes, since a thread for each request would double its cost. http.client writes and reads them.
"""

import asyncio
import base64
import http.client
import io
import ipaddress
import re
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple, cast

from firmware_bridge.transports.address import DEFAULT_PORTS, Address
from firmware_bridge.transports.threads import in_thread
from firmware_bridge.transports.tls import trusting

TIMEOUT_SECONDS = 20.0
SLOWEST_BYTES_A_SECOND = 50_000  # a download that may be large gets that much longer
CONNECT_SECONDS = 5.0  # for one of a host's addresses, while it has others
MOST_REMEMBERED = 1000  # requests and hosts, since a node is asked the same again and again
LONGEST_HEAD = 64 * 1024
_HEAD_END = re.compile(rb"\r?\n\r?\n")
_LENGTH = re.compile(rb"\ncontent-length:\s*(\d{1,18})", re.IGNORECASE)
_CHUNKED = re.compile(rb"\ntransfer-encoding:\s*chunked", re.IGNORECASE)
_LAST_CHUNK = b"\n0\r\n\r\n"


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


async def get(address: Address, most_bytes: int, headers: Mapping[str, str] | None = None) -> Response:
    """Raises OSError, in words that never quote the URL. The time limit is on the whole exchange."""
    seconds = TIMEOUT_SECONDS + most_bytes // SLOWEST_BYTES_A_SECOND
    try:
        async with asyncio.timeout(seconds):
            answer = await _exchange(address, _request(address, **(headers or {})), most_bytes)
        with http.client.HTTPResponse(cast(socket.socket, _Bytes(answer))) as response:
            response.begin()
            return Response(response.status, response.headers, response.read(most_bytes))
    except TimeoutError:
        raise OSError(f"it gave no whole answer within {seconds:g} s") from None
    except ssl.SSLCertVerificationError as error:
        raise OSError(f"its certificate is not trusted: {error.verify_message}") from None
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"the exchange is not valid HTTP ({type(error).__name__})") from None


class _Bytes:
    """Stands in for http.client's socket."""

    def __init__(self, data: bytes = b"") -> None:
        self.data = data

    def sendall(self, data: bytes) -> None:
        self.data += data

    def makefile(self, _mode: str) -> io.BytesIO:
        return io.BytesIO(self.data)


class _Receiver(asyncio.Protocol):
    """Collects an answer until it is whole or too long. Small servers often leave it to the client to hang up."""

    def __init__(self, most_bytes: int) -> None:
        self.answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._data = bytearray()
        self._size = LONGEST_HEAD + 2 * most_bytes  # chunks take more room than their contents
        self._is_chunked: bool | None = None  # until the head is whole

    def data_received(self, data: bytes) -> None:
        self._data += data
        if self._is_chunked is None:
            self._read_head()
        if len(self._data) >= self._size or (self._is_chunked and self._data.endswith(_LAST_CHUNK)):
            self._finish()

    def eof_received(self) -> None:
        self._finish()

    def connection_lost(self, error: Exception | None) -> None:
        self._finish()

    def _read_head(self) -> None:
        end = _HEAD_END.search(self._data, 0, LONGEST_HEAD)
        if not end:
            return
        self._is_chunked = bool(_CHUNKED.search(self._data, 0, end.end()))
        length = _LENGTH.search(self._data, 0, end.end())
        if length and not self._is_chunked:
            self._size = min(self._size, end.end() + int(length[1]))

    def _finish(self) -> None:
        if not self.answer.done():
            self.answer.set_result(bytes(self._data))


@lru_cache(MOST_REMEMBERED)
def _request(address: Address, /, **headers: str) -> bytes:
    if address.user:
        login = f"{address.user}:{address.password or ''}"
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    written = _Bytes()
    connection = http.client.HTTPConnection(address.host, address.port)
    connection.default_port = DEFAULT_PORTS[address.scheme]
    connection.sock = cast(socket.socket, written)
    connection.request("GET", address.path or "/", headers=headers | {"Connection": "close"})
    return written.data


async def _exchange(address: Address, request: bytes, most_bytes: int) -> bytes:
    *others, last = await _addresses_of(address.host)
    for host in others:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                transport, receiver = await _connect(address, host, most_bytes)
            break
    else:
        transport, receiver = await _connect(address, last, most_bytes)
    try:
        transport.write(request)
        return await receiver.answer
    finally:
        transport.abort()


async def _connect(address: Address, host: str, most_bytes: int) -> tuple[asyncio.Transport, _Receiver]:
    loop = asyncio.get_running_loop()
    receiver = partial(_Receiver, most_bytes)
    if address.scheme == "https":
        return await loop.create_connection(receiver, host, address.port, ssl=trusting(), server_hostname=address.host)
    return await loop.create_connection(receiver, host, address.port)


async def _addresses_of(host: str) -> list[str]:
    """The loop's own lookup would hold up the program's end if it hung."""
    if _is_numeric(host):
        return [host]
    found = await in_thread(partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM))
    return [str(place[0]) for *_, place in found]


@lru_cache(MOST_REMEMBERED)
def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
