"""Local stand-ins for AirNow and OpenAQ, with simulated values, and feeds that run against them."""

import asyncio
import csv
import io
import math
import re
import threading
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from firmware_bridge.times import HOUR, format_time, parse_time
from gateway.config.environment import parse_settings
from gateway.daemon.clock import Clock
from gateway.feeds import feeds
from tests.support.http_server import serve_http

KEY = "k3y-0f-0urs"
AIRNOW_COLUMNS = [
    *("AQSID", "SiteName", "Status", "Latitude", "Longitude", "ValidDate", "ValidTime", "DataSource", "PM25_AQI"),
    *("PM25_Measured", "NO2", "NO2_Unit", "CO", "CO_Unit", "PM25", "PM25_Unit", "OZONE", "OZONE_Unit"),
]


def this_hour():
    return Clock().now() // HOUR * HOUR


def running_mean(hourly, hours=24):
    """Each under its last hour."""
    return np.convolve(hourly, np.ones(hours))[: len(hourly)] / np.minimum(np.arange(len(hourly)) + 1, hours)


class AirNowServer:
    """`sites` gives each id's cells; one may be a function of the hour's start. `newest` is the last hour filed."""

    def __init__(self, rig, sites, newest):
        self.sites, self.newest = sites, newest
        self.columns = list(AIRNOW_COLUMNS)
        self.instead = {}  # whole answers, by hour
        self.served, self.requests = [], []
        self.url = f"http://{serve_http(rig, self.answer)}"

    def answer(self, request):
        self.requests.append(request.path + str(request.headers))
        match = re.fullmatch(r"/airnow/(\d{4})/(\1\d{4})/HourlyAQObs_(\2\d\d)\.dat", request.path)
        moment = datetime.strptime(match[3], "%Y%m%d%H").replace(tzinfo=UTC)
        hour = int(moment.timestamp()) * 1000
        if hour in self.instead:
            return self.instead[hour]
        if hour > self.newest:
            return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        for aqsid, cells in self.sites.items():
            row = {
                "AQSID": aqsid,
                "Status": "Active",
                "ValidDate": f"{moment:%m/%d/%Y}",
                "ValidTime": f"{moment:%H:%M}",
            }
            row |= {"PM25_Unit": "UG/M3", "NO2_Unit": "PPB", "OZONE_Unit": "PPB", "CO_Unit": "PPM", "PM25_AQI": 77}
            writer.writerow(row | {name: cell(hour) if callable(cell) else cell for name, cell in cells.items()})
        self.served.append(hour)
        return 200, {}, text.getvalue().encode()


class OpenAQServer:
    """`sensors` gives each number's entries, as `openaq_hour` makes them. `first` are answers to give before those."""

    def __init__(self, rig, sensors=None, locations=(), first=()):
        self.sensors, self.locations, self.first = sensors or {}, list(locations), list(first)
        self.requests = []  # (when, path, query)
        self.url = f"http://{serve_http(rig, self.answer)}"

    def answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        self.requests.append((time.monotonic(), url.path, query))
        if request.headers["X-API-Key"] != KEY:
            return 401, {}, {"detail": f"{request.headers['X-API-Key']} is no key"}
        if self.first:
            return self.first.pop(0)
        if int(query["limit"]) > 1000 or int(query.get("radius", 0)) > 25_000:
            return 422, {}, {}
        results = self.locations
        if url.path != "/v3/locations":
            number = int(re.fullmatch(r"/v3/sensors/(\d+)/hours", url.path)[1])
            if number not in self.sensors:
                return 404, {}, {}
            start, end = (format_time(parse_time(query[name])) for name in ("datetime_from", "datetime_to"))
            results = [each for each in self.sensors[number] if start < each["period"]["datetimeTo"]["utc"] <= end]
        skipped = (int(query["page"]) - 1) * int(query["limit"])
        return 200, {}, {"meta": {"found": ">100"}, "results": results[skipped : skipped + int(query["limit"])]}


def openaq_hour(start, value, name="pm25", units="µg/m³", observed="01:00:00", complete=100, flagged=False):
    edges = {"datetimeFrom": {"utc": format_time(start)}, "datetimeTo": {"utc": format_time(start + HOUR)}}
    return {
        "value": value,
        "parameter": {"id": 2, "name": name, "units": units},
        "period": {"label": "1hour", "interval": "01:00:00", **edges},
        "coverage": {"observedInterval": observed, "percentComplete": complete},
        "flagInfo": {"hasFlags": flagged},
    }


def openaq_hours(time, values, **details):
    return [openaq_hour(int(start), round(float(x), 1), **details) for start, x in zip(time, values, strict=True)]


class StoppedClock(Clock):
    def __init__(self, time):
        self.time = time

    def now(self):
        return self.time


class Following:
    """Runs the stations' feeds on a loop of their own, and keeps what they deliver."""

    def __init__(self, rig, clock=None, **stations):
        self.delivered, self.problems = [], []
        variables = {"AQGATE_STATE_DIR": str(rig.state)}
        for name, station in stations.items():
            station = {"poll_seconds": 0.1} | station
            variables |= {f"AQGATE_STATIONS__{name}__{key}": str(value) for key, value in station.items()}
        work = list(feeds(parse_settings(variables), clock or Clock(), self.delivered.extend, self._changed))
        self._done = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(work),))
        self._thread.start()
        rig.callback(self.stop)

    def _changed(self, station, problem):
        self.problems.append(problem)

    async def _run(self, work):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            await asyncio.to_thread(self._done.wait)
            for task in tasks:
                task.cancel()

    def stop(self):
        self._done.set()
        self._thread.join()

    def values(self, target="pm25", station="hall"):
        """The latest for each start, with None for one that is withdrawn."""
        own = (value for value in list(self.delivered) if (value.station, value.target) == (station, target))
        return {value.start: None if math.isnan(value.ugm3) else round(value.ugm3, 2) for value in own}

    def lengths(self, target="pm25"):
        return {value.end - value.start for value in list(self.delivered) if value.target == target}
