"""Reads the settings from an env file and the environment, which wins. A wrong one is refused by name."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from dotenv.parser import parse_stream
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from firmware_bridge.errors import InputError, reason_of
from gateway.config.settings import Settings

PREFIX = "AQGATE_"
SYSTEM_ENV_FILE = Path("/etc/aqgate/aqgate.env")
_SUSPICIOUS_LIKENESS = 0.65  # a file may hold other programs' variables too, but hardly one that is so like ours


def load_settings(env_file: Path | None = None) -> Settings:
    env_file = env_file_in_use(env_file)
    from_file = read_env_file(env_file) if env_file else {}
    return parse_settings(from_file | _variables())


def settings_of_file(env_file: Path | None) -> Settings:
    """Read that file alone, because the results of reading a data file must not depend on the machine."""
    return parse_settings(read_env_file(env_file) if env_file else {})


def env_file_in_use(named: Path | None) -> Path | None:
    """Use the installed service's file only if no file is named and no AQGATE_ variable is set."""
    if named or _variables():
        return named
    return SYSTEM_ENV_FILE if SYSTEM_ENV_FILE.exists() else None


def _variables() -> dict[str, str]:
    return {name.upper(): value for name, value in os.environ.items() if name.upper().startswith(PREFIX)}


def read_env_file(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except PermissionError:
        raise InputError(f"{path} may hold secrets, and this user cannot read it; use sudo") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    for line in lines:
        if line.error or (line.key and line.value is None):
            text = line.original.string
            blank_lines_before = text.removesuffix(text.lstrip()).count("\n")
            number = line.original.line + blank_lines_before
            raise InputError(f"{path}, line {number}: write NAME=value, and close any quote")
    return {line.key.upper(): line.value or "" for line in lines if line.key}


def parse_settings(variables: Mapping[str, str]) -> Settings:
    """Check the variables, and nest them as their double underscores say. An empty one counts as not set."""
    tree: dict[str, Any] = {}
    for name, value in variables.items():
        path = _setting_path(name.upper())
        if path and value:
            branch = tree
            for part in path[:-1]:
                branch = branch.setdefault(part, {})
            branch[path[-1]] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(_explained(problem) for problem in error.errors())) from None


def _setting_path(name: str) -> list[str] | None:
    """Return None for another program's variable, and refuse a name that looks like a misspelt one of ours."""
    path = name.removeprefix(PREFIX).lower().split("__")
    valid = [PREFIX + "__".join(known).upper() for known in _names_like(Settings, path)]
    if name in valid:
        return path
    cutoff = 0 if name.startswith("AQ") else _SUSPICIOUS_LIKENESS
    if nearest := get_close_matches(name, valid, n=1, cutoff=cutoff):
        raise InputError(f"{name} is not a setting; the nearest is {nearest[0]}")
    return None


def _names_like(model: type[BaseModel], path: list[str]) -> Iterator[list[str]]:
    """Yield every setting's path, with the free parts, such as a node's name, taken from `path`."""
    free = path[1] if len(path) > 1 else "name"
    for name, field in model.model_fields.items():
        if get_origin(field.annotation) is not dict:
            yield [name]
            continue
        _, inner = get_args(field.annotation)
        if issubclass(inner, BaseModel):
            yield from ([name, free, *rest] for rest in _names_like(inner, path[2:]))
        else:
            yield [name, free]


def _explained(problem: ErrorDetails) -> str:
    """Name the setting and its problem, but never its value, which may be a secret."""
    name = "__".join(part for part in map(str, problem["loc"]) if part != "[key]").upper()
    message = reason_of(problem)
    return f"{PREFIX}{name}: {message}" if name else message
