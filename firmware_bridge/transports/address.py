"""URLs from settings. They may hold a password, so neither they nor their errors are ever printed whole."""

from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}
_WITHOUT_HOST = ("serial", "file", "ble", "kernel", "openaq", "airnow")


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str  # or a path, a BLE address or name, a chip, OpenAQ's sensor numbers, or AirNow's id
    port: int = 0
    path: str = field(default="", repr=False)  # with the query, which may hold a key
    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{self.host}{port}{self.path.partition('?')[0]}"

    @classmethod
    def parse(cls, text: str, schemes: tuple[str, ...]) -> "Address":
        scheme, _, rest = text.strip().partition("://")
        scheme = scheme.lower()
        if scheme not in schemes or not rest:
            raise ValueError(f"it must begin with {' or '.join(f'{known}://' for known in schemes)} and name a place")
        if scheme in ("serial", "file") and not rest.startswith("/"):
            raise ValueError(f"the path is absolute, so there are three slashes: {scheme}:///…")
        if scheme in _WITHOUT_HOST:
            return cls(scheme, rest)
        try:
            parts = urlsplit(f"//{rest}", allow_fragments=False)
            port = parts.port or DEFAULT_PORTS[scheme]
            if not parts.hostname or "@" in parts.path + parts.query:
                raise ValueError
            parts.hostname.encode("idna")
        except ValueError:
            raise ValueError("its host or port cannot be read; in a password, write / ? @ as %2F %3F %40") from None
        user = None if parts.username is None else unquote(parts.username)
        password = None if parts.password is None else unquote(parts.password)
        path = f"{parts.path}?{parts.query}" if parts.query else parts.path
        return cls(scheme, parts.hostname, port, path, user, password)
