"""One HTTP request, straight to its host: no proxy, and no redirect that would carry a login elsewhere."""

import asyncio
import base64
import http.client
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from firmware_bridge.transports.address import Address
from firmware_bridge.transports.threads import in_thread
from firmware_bridge.transports.tls import trusting

TIMEOUT_SECONDS = 20.0
SLOWEST_BYTES_A_SECOND = 50_000  # a download that may be large gets that much longer


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


async def get(address: Address, most_bytes: int, headers: Mapping[str, str] | None = None) -> Response:
    """Raises OSError, in words that never quote the URL. The time limit is on the whole exchange."""
    seconds = TIMEOUT_SECONDS + most_bytes // SLOWEST_BYTES_A_SECOND
    exchange = _Exchange(address)
    try:
        async with asyncio.timeout(seconds):
            return await in_thread(partial(exchange.get, most_bytes, dict(headers or {})))
    except TimeoutError:
        raise OSError(f"it gave no whole answer within {seconds:g} s") from None
    except ssl.SSLCertVerificationError as error:
        raise OSError(f"its certificate is not trusted: {error.verify_message}") from None
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"the exchange is not valid HTTP ({type(error).__name__})") from None
    finally:
        exchange.cut()


class _Exchange:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._socket: socket.socket | None = None
        self._is_cut = False

    def get(self, most_bytes: int, headers: dict[str, str]) -> Response:
        address = self._address
        if address.user:
            login = f"{address.user}:{address.password or ''}"
            headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
        with closing(self._connection()) as connection:
            connection.connect()
            self._socket = connection.sock
            if self._is_cut:
                raise TimeoutError
            connection.request("GET", address.path or "/", headers=headers)
            with connection.getresponse() as response:
                return Response(response.status, response.headers, response.read(most_bytes))

    def cut(self) -> None:
        """Ends the thread. A socket's own timeout starts anew with each byte, so a drip would hold it for ever."""
        self._is_cut = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _connection(self) -> http.client.HTTPConnection:
        address = self._address
        if address.scheme == "https":
            return http.client.HTTPSConnection(address.host, address.port, timeout=TIMEOUT_SECONDS, context=trusting())
        return http.client.HTTPConnection(address.host, address.port, timeout=TIMEOUT_SECONDS)
