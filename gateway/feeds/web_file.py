"""A station's file on a web server. It is downloaded when it has changed, and read like one on the disk."""

import asyncio
import hashlib
import re
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, unquote_plus, urljoin, urlsplit

from firmware_bridge.errors import InputError
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.http import Response
from gateway.feeds.download import MIB, get_whole
from gateway.feeds.feed import Feed
from gateway.feeds.file import UNREADABLE, StationFile

POLL_SECONDS = 900.0
LARGEST_FILE = 16 * MIB
MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_CONDITION_OF = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_NO_SECRETS = ("output", "format", "export", "download", "dl", "raw", "gid", "single")  # as file-sharing sites ask


async def poll_web_file(feed: Feed) -> None:
    file = _WebFile(feed)
    while True:
        try:
            await file.refresh()
        except OSError as error:
            feed.report(f"its file cannot be downloaded: {error}")
        await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)


class _WebFile:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._file = StationFile(feed)
        self._conditions: dict[str, str] = {}  # with these headers, the server sends only a file that has changed
        self._digest = b""
        self._problem = ""  # with the version that was read last

    async def refresh(self) -> None:
        response = await _after_redirects(self._feed.settings.url, self._conditions)
        if response.status == HTTPStatus.OK:
            digest = hashlib.sha256(response.body).digest()
            if digest != self._digest:
                self._problem = await self._read(response.body)
                self._digest = digest
            headers = response.headers
            self._conditions = {asked: headers[given] for given, asked in _CONDITION_OF.items() if given in headers}
        elif response.status != HTTPStatus.NOT_MODIFIED:
            raise OSError(f"HTTP status {response.status}")
        self._feed.report(self._problem)

    async def _read(self, content: bytes) -> str:
        """Return the problem with it, if any."""
        address = self._feed.settings.url
        if content.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
            return "its URL leads to a web page; give the link that downloads the file itself"
        suffixes = re.search(r"(\.[A-Za-z]{2,7}){0,2}$", address.path.partition("?")[0])
        with TemporaryDirectory(prefix="aqgate-") as folder:
            path = Path(folder, "download" + (suffixes[0] if suffixes else ""))
            path.write_bytes(content)
            try:
                await self._file.read(path)
            except UNREADABLE as error:
                problem = str(error).replace(f"{path}: ", "")
                for secret in _secrets(address):  # the reader quotes cells, and a server may quote the request
                    problem = problem.replace(secret, "…")
                return f"its file cannot be read: {problem}"
        return ""


async def _after_redirects(home: Address, headers: dict[str, str]) -> Response:
    address = home
    for _ in range(MOST_REDIRECTS + 1):
        response = await get_whole(address, LARGEST_FILE, headers)
        if response.status not in _REDIRECTS:
            return response
        address = _redirected(home, address, response.headers.get("Location", ""))
    raise OSError(f"it redirects over {MOST_REDIRECTS} times")


def _redirected(home: Address, current: Address, location: str) -> Address:
    """Another server is shown neither the login nor a key from the query, and only over TLS."""
    host = f"[{current.host}]" if ":" in current.host else current.host
    try:
        url = urljoin(f"{current.scheme}://{host}:{current.port}{current.path}", location)
        address = Address.parse(url.partition("#")[0], ("https", "http"))
    except (ValueError, InputError):
        raise OSError("it redirects to something that is no web address") from None
    if (address.scheme, address.host, address.port) == (home.scheme, home.host, home.port):
        return replace(address, user=home.user, password=home.password)
    if address.scheme != "https":
        raise OSError("it redirects to another server without TLS")
    if any(secret in unquote_plus(url) or secret in url for secret in _secrets(home)):
        raise OSError("it redirects to another server with a part of the URL that may be a key; set the new URL")
    return replace(address, user=None, password=None)


def _secrets(address: Address) -> list[str]:
    query = parse_qsl(urlsplit(address.path).query, keep_blank_values=True)
    values = [value or name for name, value in query if name.lower() not in _NO_SECRETS]
    return [secret for secret in (*values, address.password) if secret]
