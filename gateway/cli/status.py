"""`aqgate status`: how the air and the nodes are now, from the store or from the broker."""

import argparse
import json
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError
from firmware_bridge.times import SECOND, Time
from gateway.cli.options import add_env_file

if TYPE_CHECKING:
    from gateway.config.settings import Settings
    from gateway.overview import GatewayFacts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)
    parser.add_argument("--all", action="store_true", help="show every gateway on the broker")
    parser.add_argument("--json", action="store_true", help="print the latest readings and the health as they are")


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.daemon.clock import Clock
    from gateway.overview import overview
    from gateway.reports.status import as_text

    settings = load_settings(args.env_file)
    now = Clock().now()
    gateways = _on_the_broker(settings, now) if args.all else [_in_the_store(settings, now)]
    if args.json:
        by_name = {
            each.name: {"nodes": each.latest, "health": each.health, "is_live": not each.silence} for each in gateways
        }
        print(json.dumps({"gateways": by_name} if args.all else by_name[settings.id], ensure_ascii=False))
    else:
        print("\n\n".join(as_text(overview(each, now)) for each in gateways))


def _in_the_store(settings: "Settings", now: Time) -> "GatewayFacts":
    from gateway.daemon.latest import stored_latest
    from gateway.overview import GatewayFacts, silence_of
    from gateway.store import queries

    with queries.opened(settings.state_dir) as database:
        stored = stored_latest(database)
        health = queries.health(database)
    silence = silence_of(health, settings.window_seconds * SECOND, now)
    if silence:
        silence += " The daemon has stopped or hangs, or its disk cannot be written."
    return GatewayFacts(
        settings.id, health, {node: stored.get(node) for node in settings.node_names or stored}, silence
    )


def _on_the_broker(settings: "Settings", now: Time) -> list["GatewayFacts"]:
    from gateway.config.nodes import broker_at
    from gateway.mqtt.other_gateways import ask_broker
    from gateway.terminal import say

    heard = ask_broker(broker_at(settings, settings.mqtt_url))
    if heard.problem:
        say(f"The broker: {heard.problem}.")
    gateways = heard.facts(now)
    if not gateways:
        raise InputError(f"the broker {settings.mqtt_url} shows no gateway; its ACL must let this login read aqgate/#")
    return gateways
