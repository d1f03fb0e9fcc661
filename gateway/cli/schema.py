"""`aqgate schema`: the payloads' JSON Schema, made from the types that the daemon fills."""

import argparse
import json
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("payload", nargs="?", choices=("reading", "event", "health"), help="default: any of the three")


def run(args: argparse.Namespace) -> None:
    from pydantic import TypeAdapter

    from gateway.payloads import EventPayload, Health, Reading

    types: dict[str | None, Any] = {
        "reading": Reading,
        "event": EventPayload,
        "health": Health,
        None: Reading | EventPayload | Health,
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **TypeAdapter(types[args.payload]).json_schema(),
    }
    print(json.dumps(schema, indent=1, ensure_ascii=False))
