"""An answer is whole by its length, its last chunk or the end of its connection, in any pieces."""

import asyncio

import pytest

from firmware_bridge.transports import http
from firmware_bridge.transports.address import Address

BODY = b'{"pm25": 5}'


def fetch(answer, hangs_up, host="127.0.0.1", most_bytes=100, login=""):
    """Returns the response, and the request that the server got."""
    requests = []

    async def serve(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        for start in range(0, len(answer), max(len(answer) // 9, 1)):
            writer.write(answer[start : start + max(len(answer) // 9, 1)])
            await asyncio.sleep(0.002)
        if not hangs_up:
            await reader.read()
        writer.close()

    async def exchange():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(5):
            port = server.sockets[0].getsockname()[1]
            address = Address.parse(f"http://{login}{host}:{port}/json?live=1", ("http",))
            return await http.get(address, most_bytes, {"X-API-Key": "key"})

    return asyncio.run(exchange()), requests[0]


@pytest.mark.parametrize(
    ("answer", "hangs_up"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\n" + BODY, True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n" + BODY, False),
        (b"HTTP/1.1 200 OK\ncontent-length:11\n\n" + BODY, False),
        (b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n{"pm\r\n7\r\n25": 5}\r\n0\r\n\r\n', False),
    ],
)
def test_each_way_to_end_an_answer(answer, hangs_up):
    response, _ = fetch(answer, hangs_up)
    assert (response.status, response.body) == (200, BODY)


def test_the_request_names_its_host_and_login():
    _, request = fetch(b"HTTP/1.0 200 OK\r\n\r\n", True, host="localhost", login="me:pw@")
    assert request.startswith(b"GET /json?live=1 HTTP/1.1\r\nHost: localhost:")
    assert b"\r\nX-API-Key: key\r\nAuthorization: Basic bWU6cHc=\r\n" in request


def test_an_endless_answer_is_cut():
    response, _ = fetch(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(2 * http.LONGEST_HEAD), False)
    assert len(response.body) == 100


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-OpenSSH\r\n"])
def test_what_is_not_http_is_an_error(answer):
    with pytest.raises(OSError, match="not valid HTTP"):
        fetch(answer, True)
