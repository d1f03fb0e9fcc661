"""The words of which the names of quantities are made, in English and the main European languages."""

from enum import Enum, auto
from typing import NamedTuple

from firmware_bridge.sensors import PmSensor
from firmware_bridge.vocabulary.text import keys
from firmware_bridge.vocabulary.units import UNIT_SPELLINGS


class WordKind(Enum):
    QUANTITY = auto()
    ABBREVIATION = auto()  # names a quantity only among known words
    INITIAL = auto()  # names a quantity only with its unit
    PARTICLE_CODE = auto()  # Sensor.Community's P0, P1 and P2, which are masses only after a chip's name
    CHIP = auto()
    SIGNAL = auto()
    CHANNEL = auto()
    UNIT = auto()
    CORRECTED = auto()
    REFERENCE = auto()
    MEAN = auto()
    FILLER = auto()
    OTHER_QUANTITY = auto()  # the name is of something else, such as a dew point or an index
    WARM_PART = auto()  # its temperature is not the air's; otherwise it is a place
    ATTRIBUTE = auto()  # after a quantity it is something else, as in "PM2.5 unit"; before one it is a place
    UNKNOWN = auto()


class Word(NamedTuple):
    text: str
    kind: WordKind
    sense: str = ""


def _pm(*sizes: str) -> str:
    """ESPHome leaves the m of "µm" after the size."""
    return " ".join(
        f"{name}{size}{unit}"
        for name in ("pm", "particulatematter", "mp")
        for size in sizes
        for unit in ("", "m", "um")
    )


_SPELLINGS: dict[WordKind, dict[str, str]] = {
    WordKind.QUANTITY: {
        "pm10": _pm("10", "100"),
        "pm1": _pm("1", "01") + " particulatematter10m",  # ESPHome's usual name for PM1.0 loses its point
        "pm25": _pm("25", "2p5", "02") + " fineparticulatematter pmfine",
        "no2": "no2 nitrogendioxide stickstoffdioxid dioxydedazote dióxidodenitrógeno biossidodiazoto stikstofdioxide "
        "dwutlenekazotu",
        "o3": "o3 ozone ozon ozono",
        "no": "nitricoxide nitrogenmonoxide stickstoffmonoxid monoxydedazote monóxidodenitrógeno",
        "co": "carbonmonoxide kohlenmonoxid monoxydedecarbone monóxidodecarbono monossidodicarbonio koolmonoxide",
        "so2": "so2 sulphurdioxide sulfurdioxide schwefeldioxid dioxydedesoufre dióxidodeazufre biossidodizolfo "
        "zwaveldioxide dwutleneksiarki",
        "temp_c": "temp temperature temperatur température temperatura temperatuur atmp tmp",
        "rh_pct": "rh rhx humidity hum humi humid rhum feuchte feuchtigkeit humidité humedad umidità humidade umidade "
        "vochtigheid wilgotność",
        "pressure_hpa": "pressure press pres baro druck pression presión pressione pressão druk ciśnienie",
        "co2_ppm": "co2 rco2 carbondioxide",
    },
    WordKind.ABBREVIATION: {"no": "no", "co": "co", "o3": "ox"},
    WordKind.INITIAL: {"temp_c": "t at", "rh_pct": "h hr", "pressure_hpa": "p bp"},
    WordKind.PARTICLE_CODE: {"pm1": "p0", "pm10": "p1", "pm25": "p2"},
    WordKind.CHIP: {
        PmSensor.PLANTOWER: "plantower pms pms1003 pms3003 pms5003 pms5003s pms5003st pms5003t pms6003 pms7003 "
        "pms7003t pmsa003 pmsa003i pmsx003 purpleair",
        PmSensor.SDS011: "sds sds011 sds018 sds021 sds0x1",
        PmSensor.SPS30: "sps sps30",
        "": "hpm hpma115s0 npm nextpm ips ips7100 sen5x sen50 sen54 sen55 sen6x sen66 vindriktning pm1006 hm3301",
    },
    WordKind.SIGNAL: {
        "cf1": "cf1 standard",
        "atm": "atm cfatm atmospheric env",
        "raw": "raw",
        "we_mv": "we op1 working",
        "ae_mv": "ae aux op2 auxiliary",
        "diff_mv": "diff",
    },
    WordKind.CHANNEL: {"a": "a", "b": "b"},
    WordKind.CORRECTED: {"": "corrected compensated calibrated corr cal alt"},
    WordKind.REFERENCE: {"": "ref reference"},
    WordKind.MEAN: {"": "measured mean average avg hourly daily 1h 1hr 1hour 1min 1minute"},
    WordKind.FILLER: {
        "": "air ambient amb relative rel relativa barometric current sensor data "
        "statussns value mass weight conc concentration local conditions lc "
        "stp frm fem total particulate matter particles particules feinstaub luft lucht channel ch individual in "
        "mc 010um "
        "88101 88502 81102 42602 44201 42101 42401"  # the US EPA's codes
    },
    WordKind.OTHER_QUANTITY: {
        "": "aqi caqi index idx iaq nowcast category count counts cnt number num nc pc ratio max min maximum minimum "
        "sd std stdev stddev sigma error err uncertainty limit threshold target set setpoint offset calibration "
        "precision forecast predicted pred rolling running trend delta flag qc qa status valid validity alarm alert "
        "dew dewpoint feels apparent heat wet bulb abs absolute specific vapor vapour sea sealevel soil heater heca "
        "color colour sound equivalent nox oxides volatile coarse"
    },
    WordKind.WARM_PART: {
        "": "internal case box enclosure device system cpu core chip mcu esp esp32 board pcb rtc battery batt filter "
        "flow laser water pool"
    },
    WordKind.ATTRIBUTE: {"": "unit units id low high peak point dev"},
}

LEXICON = {spelling: Word(spelling, WordKind.UNIT, spelling) for spelling in UNIT_SPELLINGS} | {
    text: Word(text, kind, sense)
    for kind, senses in _SPELLINGS.items()
    for sense, spellings in senses.items()
    for text in keys(spellings)
}
