"""The daemon's web server, as a program sees it."""

import http.client
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.rig import free_port


class Answer(NamedTuple):
    status: int
    text: str


def serve_page(rig):
    """Call it before the daemon starts. It returns the page's address."""
    address = f"127.0.0.1:{free_port()}"
    rig.env["AQGATE_WEB_ADDRESS"] = address
    return f"http://{address}/"


def get(url, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    connection.request("GET", url.partition(parts.netloc)[2], headers=headers)
    with connection.getresponse() as response:
        return Answer(response.status, response.read().decode())
