"""One source of a node's samples, whatever link carries it: its decoder, its limits, and what is wrong with it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from time import monotonic

from firmware_bridge.fields import FIELDS, SECOND_CHANNEL, TARGETS, senses
from firmware_bridge.protocols.decoder import EXCERPT_BYTES, Decoder, Sample
from firmware_bridge.protocols.formats import JSON_FORMATS, JsonFormat
from firmware_bridge.protocols.json_lines import JsonDecoder
from firmware_bridge.protocols.keys import KeyMap
from firmware_bridge.protocols.serial_sensors import SERIAL_SENSORS, format_heard
from firmware_bridge.tables.losses import listing
from firmware_bridge.transports.address import Address
from firmware_bridge.vocabulary.quantities import is_other_quantity, speaks_of_particles

BYTES_A_SECOND = 256 * 1024  # twenty times what 115,200 baud can carry
BURST_BYTES = 1024 * 1024  # may come at once, after a quiet spell
SAMPLES_A_WINDOW = 60_000  # bounds the open window's memory
LAYOUTS_A_WINDOW = 256  # a layout is a sample's list of fields, and each takes a table in the open window
_HEARD_BYTES = 256  # several frames, for a diagnosis
_FIELDS_OF = itemgetter(0)


@dataclass(frozen=True)
class PortSpec:
    name: str
    address: Address
    format: str
    baud: int
    characteristic: str | None
    poll_seconds: float
    timeout_seconds: float  # this long without a sample, it counts as offline
    is_timeout_fixed: bool  # or else it grows for a port that turns out to be slow
    keys: dict[str, str]
    scale: dict[str, float]
    offset: dict[str, float]


def decoder_for(spec: PortSpec) -> Decoder:
    preset = JSON_FORMATS.get(spec.format, JsonFormat(passes_others=True))
    keys = KeyMap(preset, spec.keys, spec.scale, spec.offset)
    return SERIAL_SENSORS[spec.format].decoder(keys) if spec.format in SERIAL_SENSORS else JsonDecoder(keys)


class Port:
    """Links call `opened`, `received`, `received_message` and `failed`; samples go to `deliver`.

    A port that is part of a node yields to `main`: a field that both send becomes this port's second channel.
    """

    def __init__(self, spec: PortSpec, deliver: Callable[[list[Sample]], None], main: "Port | None" = None) -> None:
        self.spec = spec
        self.decoder = decoder_for(spec)
        self.timeout_seconds = spec.timeout_seconds  # the daemon adapts it to the port's pace
        self.samples = 0
        self.fields: set[str] = set()
        self.is_open = False
        self.failure = ""  # why the link is down
        self.heard = b""  # the end of what came since the last sample
        self.tap: Callable[[bytes], None] | None = None  # sees the raw bytes
        self._deliver = deliver
        self._main = main
        self._layouts: set[tuple[str, ...]] = set()
        self._samples_left = SAMPLES_A_WINDOW
        self._bytes_left = float(BURST_BYTES)  # a token bucket
        self._refilled = monotonic()

    def opened(self) -> None:
        self.is_open = True
        self.failure = ""
        self.heard = b""

    def failed(self, why: str) -> None:
        self.is_open = False
        self.failure = why
        self.decoder.reset()

    def lift_rate_limit(self) -> None:
        """Let recorded bytes come as fast as they can be read."""
        self._bytes_left = float("inf")

    def new_window(self) -> None:
        self._samples_left = SAMPLES_A_WINDOW
        self._layouts.clear()

    def received(self, data: bytes) -> None:
        """Take the next bytes of a stream."""
        if self.tap:
            self.tap(data)
        self._bytes_left -= len(data)
        if (self._bytes_left < 0 or self._samples_left <= 0) and self._is_flooding(data):
            return
        samples = self.decoder.feed(data)
        if not samples:
            self.heard = (self.heard + data[-_HEARD_BYTES:])[-_HEARD_BYTES:]
            return
        if self._main or not self._layouts.issuperset(map(_FIELDS_OF, samples)):
            samples = self._admitted(samples)
        self.heard = b""
        self.samples += len(samples)
        self._samples_left -= len(samples)
        self._deliver(samples)

    def received_message(self, data: bytes) -> None:
        """Take one whole object, which may span lines."""
        if self.spec.format not in SERIAL_SENSORS:
            data = re.sub(rb"[\r\n]", b" ", data) + b"\n"
        self.received(data)

    def diagnosis(self) -> str:
        """Say why it gives nothing usable, and how to mend that."""
        setting = f"AQGATE_NODES__{self.spec.name.upper()}__"
        if self.failure:
            return self.failure
        if unknown := self._unknown_particle_keys():
            masses = [key for key in unknown if not is_other_quantity(key)]
            example = _shown(masses) if len(masses) == 1 else "<its key>"
            return (
                f"its particle sensor is not recognised ({_shown(unknown)}); "
                f"name the key that holds PM2.5 in µg/m³, as in {setting}FIELDS__PM25_RAW={example}"
            )
        if self.fields and not self.is_understood:
            names = ", ".join(sorted(self.fields)[:12])
            return f"none of its fields is known ({names}); map them as in {setting}FIELDS__PM25_ATM=<its key>"
        if not self.heard:
            return "it is silent; check the node's power and wiring"
        if model := format_heard(self.heard):
            return self._about_frames_of(model, setting)
        said = self.decoder.excerpt or self.heard[-EXCERPT_BYTES:]
        if self.spec.format in SERIAL_SENSORS and b'{"' in self.heard:
            return f"it sends JSON; remove {setting}FORMAT"
        if self.spec.address.scheme in ("serial", "ble"):
            if not said.isascii():
                return (
                    f"it sends noise, such as {said[:32]!r}; check the wiring and {setting}BAUD, now {self.spec.baud}"
                )
            return f"{self.decoder.complaint or 'no line or frame ends'}; it said {said.decode()!r}"
        # A networked node's message may hold its place and its Wi-Fi's name, so only its keys are shown.
        keys = b", ".join(re.findall(rb'"(\w+)"\s*:', said)).decode() or "none"
        return f"{self.decoder.complaint}; its first keys are {keys}; check {setting}FORMAT"

    def _about_frames_of(self, model: str, setting: str) -> str:
        sensor = SERIAL_SENSORS[model].name
        if model == self.spec.format:
            return self.decoder.complaint or "it answers, but gives no measurement; check its 5 V supply"
        on_label = ", or the model on its label" if sensor == "Plantower" else ""
        return f"it sends {sensor} frames; set {setting}FORMAT={model}{on_label}"

    def _is_flooding(self, data: bytes) -> bool:
        now = monotonic()
        self._bytes_left = min(self._bytes_left + (now - self._refilled) * BYTES_A_SECOND, BURST_BYTES)
        self._refilled = now
        if self._bytes_left >= 0 and self._samples_left > 0:
            return False
        self._bytes_left += len(data)
        self.decoder.reset()
        self.decoder.refuse("it floods its port", data)
        return True

    def _admitted(self, samples: list[Sample]) -> list[Sample]:
        """Leave out samples past the limit on layouts, and move the main port's fields to the second channel."""
        admitted: list[Sample] = []
        for fields, values, flags in samples:
            if fields not in self._layouts:
                if len(self._layouts) >= LAYOUTS_A_WINDOW:
                    self.decoder.refuse("its keys keep changing", b"")
                    continue
                self._layouts.add(fields)
                self.fields.update(fields)
            taken = self._main.fields if self._main else ()
            renamed = tuple(field + SECOND_CHANNEL if field in taken else field for field in fields)
            admitted.append((renamed, values, flags))
        return admitted

    @property
    def is_understood(self) -> bool:
        """It gives a known field, and shows no sign of a particle sensor whose PM2.5 goes unread."""
        return not self.fields.isdisjoint(FIELDS) and not self._unknown_particle_keys()

    @property
    def has_pollutant(self) -> bool:
        return any(senses(target, field) for target in TARGETS for field in self.fields)

    def omissions(self) -> str:
        """Name the numbers that give no known field, each with the setting that would map it."""
        setting = f"AQGATE_NODES__{self.spec.name.upper()}__FIELDS__"
        lines = [
            f"\n  {'left out' if is_dropped else 'passed on'}: {setting}{field.upper()}={_shown([source])}"
            for field, source, is_dropped in self.decoder.unmapped.values()
        ]
        return f"some of its keys are not mapped; these settings would map them:{''.join(lines)}" if lines else ""

    def _unknown_particle_keys(self) -> list[str]:
        if not self.decoder.unmapped:
            return []
        fields = self.fields | self._main.fields if self._main else self.fields
        if any(senses("pm25", field) for field in fields):
            return []
        return [key for key in self.decoder.unmapped if speaks_of_particles(key)]


def _shown(keys: list[str]) -> str:
    """More than of a file's names, since a key is to be pasted into a setting."""
    return listing(keys, most=12, longest=80)
