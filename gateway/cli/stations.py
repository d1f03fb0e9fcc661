"""`aqgate stations`: lists the reference stations around a place, or downloads one's past values."""

import argparse
import os
import time

from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, SECOND, Period, parse_period
from gateway.cli.options import add_env_file

RADIUS_KM = 50
LISTED = 10
DAYS_DOWNLOADED = 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "place",
        nargs="+",
        metavar="LAT,LON|STATION",
        help="a place to search around; or, with --out, a station's airnow:// or openaq:// URL, or its name in the "
        "settings",
    )
    add_env_file(parser)
    listing = parser.add_argument_group("listing stations")
    listing.add_argument("--radius", type=float, metavar="KM", help=f"default: {RADIUS_KM}")
    listing.add_argument("--all", action="store_true", help=f"not only the nearest {LISTED}")
    download = parser.add_argument_group("downloading a station's values")
    download.add_argument("--out", metavar="FILE.csv", help="a file for --reference; - for standard output")
    download.add_argument(
        "--from", dest="start", metavar="TIME", help=f"default: {DAYS_DOWNLOADED} days before --until"
    )
    download.add_argument("--until", metavar="TIME", help="not included; default: now")


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import env_file_in_use, load_settings, settings_of_file

    env_file = env_file_in_use(args.env_file)
    is_out_of_reach = env_file and not args.env_file and not os.access(env_file, os.R_OK)
    settings = settings_of_file(None) if is_out_of_reach else load_settings(args.env_file)  # AirNow needs none
    typed = " ".join(args.place)
    if args.out:
        if args.radius is not None or args.all:
            raise InputError("--radius and --all are for a list of stations, and --out for one station's values")
        from gateway.feeds.saving import save_history, station_named

        period = _period(args.start, args.until)
        save_history(settings, station_named(settings, typed), period, args.out, [env_file] if env_file else [])
        return

    if "://" in typed or typed.lower() in settings.stations or args.start or args.until:
        raise InputError("to download values, name one station and give --out FILE.csv")
    if args.radius is not None and not 0 < args.radius <= 1000:
        raise InputError("--radius is in km, above 0 and up to 1,000")
    from gateway.feeds.listing import list_stations
    from gateway.feeds.nearby import LatLon

    list_stations(settings, LatLon.parse(typed), args.radius or RADIUS_KM, None if args.all else LISTED)


def _period(start: str | None, until: str | None) -> Period:
    now = int(time.time()) * SECOND
    period = parse_period(start, until)
    end = min(period.end, now)
    if period.start >= now:
        raise InputError("--from lies in the future")
    return Period(period.start if start else end - DAYS_DOWNLOADED * DAY, end)
