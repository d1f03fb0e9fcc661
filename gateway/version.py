"""The release's number, which stands once, in pyproject.toml."""


def version() -> str:
    from importlib import metadata  # slow to load, and seldom needed

    return metadata.version("aqgate")
