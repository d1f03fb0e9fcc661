"""Plain spellings of a name, so that two ways of writing it compare as equal."""

import re
import unicodedata
from functools import lru_cache

_LONGEST_SLUG = 64  # as long as a field's name may be
_LONGEST_NAME = 200  # this bounds the time that a name can take
_SIGNS = str.maketrans({"μ": "u", "µ": "u", "%": " pct ", "º": " "})
_UNSPOKEN = re.compile(r"</?su[bp]>|[\u0300-\u036f\ufffd]")  # tags, accents, and letters lost outside UTF-8
_PM1 = re.compile(r"(pm|mp|particulate.?matter)[\W_]*1[._, p]0(?!\d)")  # without its point, PM1.0 would be PM10
_PM10 = re.compile(r"(pm|mp|particulate.?matter)[\W_]*10[._, p]0(?!\d)")
_BELOW_PM1 = re.compile(r"pm[\W_]*0[._,](?=\d)")  # and PM0.1 would be AirGradient's pm01


def words(text: str) -> list[str]:
    """Split a name at its spaces and punctuation, and drop its case and accents."""
    text = unicodedata.normalize("NFKD", text[:_LONGEST_NAME].casefold().translate(_SIGNS)).lower()
    text = _PM10.sub("pm10", _PM1.sub("pm1", _UNSPOKEN.sub("", text)))
    return re.findall(r"[^\W_]+", _BELOW_PM1.sub("pm0p", text))


@lru_cache(maxsize=4096)
def key(text: str) -> str:
    return "".join(words(text))


def keys(spellings: str) -> list[str]:
    """List the keys of some words, each also as it is left when its accented letters are lost."""
    both = (spelt for word in spellings.split() for spelt in (word, re.sub(r"[À-ɏ]", "", word)))
    return list(dict.fromkeys(map(key, both)))


def slug(text: str) -> str:
    """Turn a name into a field's name: lower-case words, joined by underscores."""
    text = unicodedata.normalize("NFKC", text).lower().replace("%", "pct")
    return re.sub(r"[\W_]+", "_", text).strip("_")[:_LONGEST_SLUG]
