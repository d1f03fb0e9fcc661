"""Who may see the page."""

import hashlib
import hmac
import ipaddress
from urllib.parse import unquote, unquote_plus, urlsplit

LOCAL_NAMES = (".local", ".lan", ".home.arpa", ".internal")
COOKIE_SECONDS = 365 * 86400


class Token:
    def __init__(self, secret: str) -> None:
        self._secret = secret
        digest = hashlib.sha256(secret.encode()).hexdigest()
        # Browsers share cookies between the ports of a host, so each token's cookie has a name of its own.
        self._cookie = f"aqgate_{digest[:8]}={digest}"

    @property
    def set_cookie(self) -> str:
        return f"{self._cookie}; HttpOnly; SameSite=Lax; Max-Age={COOKIE_SECONDS}"

    def is_spelt_by(self, text: str) -> bool:
        """People paste a token into an address as it is, and programs encode it."""
        spellings = (text, text.strip(), unquote(text), unquote_plus(text))
        return any(_same(spelling, self._secret) for spelling in spellings)

    def is_in_query(self, query: str) -> bool:
        """It may hold an & itself, or be followed by another parameter."""
        _, found, rest = f"&{query}".partition("&token=")
        return bool(found) and (self.is_spelt_by(rest) or self.is_spelt_by(rest.partition("&")[0]))

    def is_in_headers(self, authorization: str, cookies: str) -> bool:
        has_cookie = any(_same(cookie.strip(), self._cookie) for cookie in cookies.split(";"))
        return has_cookie or _same(authorization, f"Bearer {self._secret}")


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def is_local(host: str) -> bool:
    """Otherwise any web site could point its own name at this address, and read the page through a visitor."""
    name = urlsplit(f"//{host}").hostname or ""
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return "." not in name or name.endswith(LOCAL_NAMES)
