"""What can be set. `AQGATE_NODES__KITCHEN__URL` is `nodes["kitchen"].url`; docs/settings.md describes each."""

import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    model_validator,
)

from firmware_bridge.protocols.serial_sensors import FORMATS, SERIAL_SENSORS
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import DAY, Duration, parse_duration
from firmware_bridge.transports.address import Address

SYSTEM_STATE_DIR = Path("/var/lib/aqgate")
MOST_PORTS = 900  # each takes a descriptor, and a service starts with 1,024
MOST_STATIONS = 50
HISTORY_DAYS = 45  # as far back as a node learns from the store
AIRNOW_HISTORY_DAYS = 21  # each day is a download of 24 MB
JSON_BAUD = 115200  # what most firmware uses


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _url(*schemes: str) -> PlainValidator:
    return PlainValidator(lambda text: Address.parse(text, schemes))


def _has_topic_or_sensors(address: Address) -> Address:
    if address.scheme.startswith("mqtt") and not re.fullmatch(r"(/(\+|[^/+#]*))*(/#)?(?<=[^/])", address.path):
        raise ValueError("a topic must follow the host, with + or # only as a whole level")
    if address.scheme == "openaq" and not re.fullmatch(r"\d+(,\d+)*", address.host):
        raise ValueError("give the numbers of OpenAQ's sensors, as in openaq://3917,3918")
    if address.scheme == "airnow" and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{4,19}", address.host):
        raise ValueError("give AirNow's id of one station, as in airnow://080310026")
    return address


def _known_format(name: str) -> str:
    if name not in FORMATS:
        raise ValueError(f"{name!r} is not one of {', '.join(FORMATS)}")
    return name


def _covered_length(text: str) -> Duration:
    if text.lower() not in ("1h", "8h", "24h"):
        raise ValueError("it is 1h, 8h or 24h")
    return parse_duration(text)


def _listening_address(text: str) -> tuple[str, int]:
    host, _, port = text.removeprefix("http://").rstrip("/").rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError("write host and port, as in 127.0.0.1:8080")
    return host.strip("[]") or "127.0.0.1", int(port)


def _listed(names: object) -> object:
    if isinstance(names, str):
        return tuple(dict.fromkeys(name.strip().lower() for name in names.split(",") if name.strip()))
    return names or ()


def _default_id() -> str:
    host = socket.gethostname().partition(".")[0].lower()
    return re.sub(r"[^a-z0-9_-]", "-", host)[:64] or "aqgate"


def _default_state_dir() -> Path:
    return SYSTEM_STATE_DIR if SYSTEM_STATE_DIR.exists() else Path.home() / ".local/state/aqgate"


Lower = BeforeValidator(str.lower)
Name = Annotated[str, _matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "a name is up to 64 letters, digits, _, . and -")]
Names = Annotated[tuple[Annotated[Name, Lower], ...], BeforeValidator(_listed)]
FieldName = Annotated[str, _matching(r"[a-z][a-z0-9_]{0,63}", "a field's name is letters, digits and _")]
Folder = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]  # noqa: PTH111, which can raise
Uuid = Annotated[
    str, Lower, _matching(r"[0-9a-f]{4}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "it must be a UUID, short or long")
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class NodeSettings(Section):
    url: (
        Annotated[
            Address,
            _url("serial", "ble", "kernel", "mqtt", "mqtts", "http", "https"),
            AfterValidator(_has_topic_or_sensors),
        ]
        | None
    ) = None
    format: Annotated[str, Lower, AfterValidator(_known_format)] = "json"
    sensor: Annotated[PmSensor, Lower] | None = None
    baud: int | None = Field(default=None, ge=300, le=4_000_000)
    characteristic: Uuid | None = None
    poll_seconds: float = Field(default=10, ge=0.1, le=3600)
    timeout_seconds: float | None = Field(default=None, ge=1, le=86400)
    part_of: Annotated[Name, Lower] | None = None
    site: Annotated[Name, Lower] | None = None
    beside: Annotated[Name, Lower] | None = None
    near: Names = ()
    fields: dict[FieldName, str] = {}
    scale: dict[FieldName, float] = {}
    offset: dict[FieldName, float] = {}
    no2_cell: Annotated[Literal["no2-a43f", "no2-b43f"], Lower] | None = None
    no2_we_zero_mv: float | None = None
    no2_ae_zero_mv: float | None = None
    no2_mv_per_ppb: float | None = None

    @property
    def constants(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("no2_we_zero_mv", "no2_ae_zero_mv", "no2_mv_per_ppb")}

    @property
    def line_speed(self) -> int:
        return self.baud or (SERIAL_SENSORS[self.format].baud if self.format in SERIAL_SENSORS else JSON_BAUD)

    @model_validator(mode="after")
    def _format_suits_link(self) -> Self:
        if self.url and self.url.scheme == "kernel" and self.format != "json":
            raise ValueError("a kernel:// sensor takes no FORMAT; its driver reads it")
        return self

    @model_validator(mode="after")
    def _cell_is_whole(self) -> Self:
        cell = {"no2_cell": self.no2_cell, **self.constants}
        lacking = [name.upper() for name, value in cell.items() if value is None]
        if 0 < len(lacking) < len(cell):
            raise ValueError(f"the cell's data sheet also needs {', '.join(lacking)}")
        if self.no2_mv_per_ppb is not None and not 0.01 <= abs(self.no2_mv_per_ppb) <= 20:
            raise ValueError("NO2_MV_PER_PPB is in mV a ppb, about 0.2 to 0.5; divide mV a ppm by 1,000")
        return self


class StationSettings(Section):
    url: Annotated[
        Address,
        _url("airnow", "openaq", "https", "http", "file", "mqtt", "mqtts"),
        AfterValidator(_has_topic_or_sensors),
    ]
    api_key: SecretStr | None = None
    api_url: Annotated[Address, _url("https", "http")] | None = None
    poll_seconds: float | None = Field(default=None, ge=0.1, le=86400)
    history_days: int | None = Field(default=None, ge=1, le=HISTORY_DAYS)
    timezone: str | None = None
    stamps: Annotated[Literal["start", "end"], Lower] | None = None
    covers: Annotated[Duration, BeforeValidator(_covered_length)] | None = None

    @property
    def history(self) -> Duration:
        """How far back its feed fills in."""
        return DAY * (self.history_days or (AIRNOW_HISTORY_DAYS if self.url.scheme == "airnow" else HISTORY_DAYS))


class Service(NamedTuple):
    """A key stays with the server that it was given for."""

    url: Address
    key: SecretStr | None = None


class Settings(Section):
    id: Name = Field(default_factory=_default_id)
    mqtt_url: Annotated[Address, _url("mqtt", "mqtts")] = Address("mqtt", "127.0.0.1", 1883)
    mqtt_username: str | None = None
    mqtt_password: SecretStr | None = None
    mqtt_ca_file: Folder | None = None
    mqtt_cert_file: Folder | None = None
    mqtt_key_file: Folder | None = None
    mqtt_keepalive_seconds: int = Field(default=20, ge=1, le=3600)
    mqtt_protocol: Annotated[Literal["auto", "5", "3.1.1"], Lower] = "auto"
    state_dir: Folder = Field(default_factory=_default_state_dir)
    models_dir: Folder | None = None
    store_max_mb: float = Field(default=12_000, ge=1)
    window_seconds: int = Field(default=60, ge=1, le=3600)
    residual_limit: float | None = Field(default=None, gt=0)
    outlier_share: float = Field(default=0.25, gt=0, lt=1)
    outlier_quantile: float = Field(default=0.99, gt=0.5, le=1)
    repair: Annotated[Literal["on", "light", "frozen"], Lower] = "on"
    home_assistant: bool = False
    home_assistant_prefix: Name = "homeassistant"
    web_address: Annotated[tuple[str, int], BeforeValidator(_listening_address)] | None = None
    web_token: SecretStr | None = None
    web_all_gateways: bool = False
    airnow_url: Annotated[Address, _url("https", "http")] = Address("https", "files.airnowtech.org", 443)
    openaq_url: Annotated[Address, _url("https", "http")] = Address("https", "api.openaq.org", 443)
    openaq_key: SecretStr | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = "info"
    nodes: dict[Name, NodeSettings] = Field(default={}, max_length=MOST_PORTS)
    stations: dict[Name, StationSettings] = Field(default={}, max_length=MOST_STATIONS)

    @property
    def models_folder(self) -> Path:
        return self.models_dir or self.state_dir / "models"

    @property
    def models_warning(self) -> str:
        if self.models_dir and not os.path.isdir(self.models_dir):  # noqa: PTH112, which can raise
            return f"AQGATE_MODELS_DIR: there is no folder {self.models_dir}, so the stock calibrations serve"
        return ""

    @property
    def node_names(self) -> list[str]:
        """List the nodes that are published. Ports that are part of another are not among them."""
        return [name for name, node in self.nodes.items() if not node.part_of]

    @property
    def openaq(self) -> Service:
        """For searches and downloads. A station's key serves where the gateway has none."""
        of_stations = [self.service_of(station) for station in self.stations.values() if station.url.scheme == "openaq"]
        return of_stations[0] if of_stations and not self.openaq_key else Service(self.openaq_url, self.openaq_key)

    def service_of(self, station: StationSettings) -> Service:
        if station.url.scheme == "airnow":
            return Service(station.api_url or self.airnow_url)
        url = station.api_url or self.openaq_url
        return Service(url, station.api_key or (self.openaq_key if url == self.openaq_url else None))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if problem := next(self._contradictions(), None):
            raise ValueError(problem)
        return self

    def _contradictions(self) -> Iterator[str]:
        if 3600 % self.window_seconds:
            yield "AQGATE_WINDOW_SECONDS must divide an hour, as 10, 60 and 600 do"
        if self.mqtt_url.path.strip("/"):
            yield "AQGATE_MQTT_URL takes no path; topics begin with aqgate/<AQGATE_ID>"
        if (self.mqtt_ca_file or self.mqtt_cert_file) and self.mqtt_url.scheme != "mqtts":
            yield "AQGATE_MQTT_URL must begin with mqtts:// for the certificates to be used"
        if self.mqtt_key_file and not self.mqtt_cert_file:
            yield "AQGATE_MQTT_KEY_FILE needs AQGATE_MQTT_CERT_FILE"
        if self.mqtt_password and not (self.mqtt_username or self.mqtt_url.user):
            yield "AQGATE_MQTT_PASSWORD needs AQGATE_MQTT_USERNAME"
        for name, station in self.stations.items():
            if station.url.scheme == "openaq" and not self.service_of(station).key:
                shared = "" if station.api_url else ", or AQGATE_OPENAQ_KEY"
                yield f"OpenAQ needs AQGATE_STATIONS__{name.upper()}__API_KEY{shared}"
        yield from self._contradictions_of_nodes()

    def _contradictions_of_nodes(self) -> Iterator[str]:
        first_user: dict[Address, str] = {}  # of each device
        for name, node in self.nodes.items():
            prefix = f"AQGATE_NODES__{name.upper()}__"
            if name == "default":
                yield f"{prefix}URL: `default` names the calibration that all nodes share; choose another name"
            if node.part_of and node.part_of not in self.node_names:
                yield f"{prefix}PART_OF must name a node that is not itself a part: {', '.join(self.node_names)}"
            if node.part_of and (node.site or node.no2_cell):
                yield f"{prefix}SITE and NO2_CELL belong to the whole node, {node.part_of}"
            if node.beside and node.near:
                yield f"{prefix}BESIDE and NEAR exclude each other"
            for station in [node.beside] if node.beside else node.near:
                is_another_node = node.beside in self.node_names and node.beside != name
                if station not in self.stations and not is_another_node:
                    yield f"{prefix}BESIDE or NEAR names a station without AQGATE_STATIONS__{station.upper()}__URL"
            if node.url and node.url.scheme in ("serial", "ble", "kernel"):
                first_user.setdefault(node.url, name)
                if first_user[node.url] != name:
                    yield f"{prefix}URL is also the URL of {first_user[node.url]}"
