"""Plain spellings of a header, so that two ways of writing it compare as equal."""

import re
import unicodedata

_LONGEST_SLUG = 64  # as long as a field's name may be


def key(text: str) -> str:
    """Strip a header of its case, spaces and punctuation."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"</?su[bp]>", "", text)
    text = re.sub(r"(?<=pm)[ _]?1[._, ]0(?!\d)", "1", text)  # without this, PM1.0 would be PM10
    text = text.replace("μ", "u").replace("%", "pct")
    return re.sub(r"[\W_]", "", text)


def slug(text: str) -> str:
    """Turn a header into a field's name: lower-case words, joined by underscores."""
    text = unicodedata.normalize("NFKC", text).lower().replace("%", "pct")
    return re.sub(r"[\W_]+", "_", text).strip("_")[:_LONGEST_SLUG]
