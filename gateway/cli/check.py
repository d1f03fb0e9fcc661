"""`aqgate check`: tries everything that the daemon needs, and says how to mend what fails."""

import argparse

from firmware_bridge.errors import InputError
from gateway.cli.options import add_env_file, seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)
    parser.add_argument("--seconds", type=seconds, default=15, help="how long to wait for a node (default: 15)")


def run(args: argparse.Namespace) -> None:
    import asyncio

    from gateway.config.environment import env_file_in_use, load_settings
    from gateway.diagnostics.check import verdicts

    settings = load_settings(args.env_file)

    async def check() -> list[str]:
        failed = []
        async for grade, subject, text in verdicts(settings, env_file_in_use(args.env_file), args.seconds):
            print(f"{grade:5} {subject}: {text}", flush=True)
            if grade == "FAIL":
                failed.append(subject)
        return failed

    failed = asyncio.run(check())
    if failed:
        raise InputError(f"these need mending: {', '.join(dict.fromkeys(failed))}")
