import ssl
import subprocess
import tempfile

import pytest

from firmware_bridge.times import DAY, HOUR, format_time
from gateway.feeds import web_file
from tests.support.colocation import START, dust
from tests.support.http_server import serve_http
from tests.support.rig import program
from tests.support.services import Following, StoppedClock, running_mean

NOW = START + 30 * DAY


def table(values):
    return "time,pm25\n" + "".join(f"{format_time(NOW - ago * HOUR)},{value}\n" for ago, value in values.items())


def follow(rig, url, **more):
    return Following(rig, StoppedClock(NOW), hall={"url": url, **more})


def by_hours_ago(feed):
    return {(NOW - start) // HOUR: value for start, value in feed.values().items()}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificate")
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=test"
    command = [program("openssl"), *words.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def tls(certificate, monkeypatch):
    """For a server that the feeds trust."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate / "cert"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate / "cert", certificate / "key")
    return context


def test_a_file_is_followed_through_its_changes(rig):
    path = rig.folder / "hall.csv"

    def write(values):
        path.with_suffix(".new").write_text(table(values))
        path.with_suffix(".new").replace(path)

    feed = follow(rig, f"file://{path}")
    assert "No such file" in rig.until(lambda: feed.problems)[0]
    write({1200: 1, 1000: 2, 6: 6, 5: 5, 4: 4, 3: 3})
    rig.until(lambda: by_hours_ago(feed) == {1000: 2, 6: 6, 5: 5, 4: 4, 3: 3})
    write({5: 5.5, 3: 3, 2: 2, 1: 1})
    rig.until(lambda: by_hours_ago(feed) == {1000: 2, 6: 6, 5: 5.5, 4: None, 3: 3, 2: 2, 1: 1})
    assert len(feed.delivered) == 9  # only what changed came again


def test_a_file_with_only_old_values_is_no_failure(rig):
    answers = [(404, {}, b"")]
    feed = follow(rig, f"http://{serve_http(rig, lambda _: answers[-1])}/hall.csv")
    rig.until(lambda: feed.problems)
    answers.append((200, {}, table({2001: 1, 2000: 2}).encode()))
    rig.until(lambda: feed.problems[1:] == [""])
    assert not feed.delivered


def test_running_means_in_a_file_are_passed_on_as_days(rig):
    hourly = dust(30)[1].fields["pm25"][0]
    path = rig.folder / "hall.csv"
    path.write_text(table(dict(zip(range(720, 0, -1), running_mean(hourly).round(1), strict=True))))
    feed = follow(rig, f"file://{path}")
    assert rig.until(feed.values)[NOW - DAY] == round(hourly[-24:].mean(), 1)
    assert feed.lengths() == {DAY}


def test_a_file_on_the_web_is_downloaded_only_when_it_has_changed(rig, tls, monkeypatch):
    versions, statuses = [table({3: 3, 2: 2})], []
    (rig.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(rig.folder / "tmp"))

    def answer(request):
        if request.headers["Authorization"] != "Basic bWU6czNjcjN0":
            return 401, {}, b""
        if request.path != "/now/hall.csv?key=t0ken":
            return 302, {"Location": "now/hall.csv?key=t0ken"}, b""
        tag = f'"{len(versions)}"'
        statuses.append(304 if request.headers["If-None-Match"] == tag else 200)
        return statuses[-1], {"ETag": tag}, versions[-1].encode() if statuses[-1] == 200 else b""

    feed = follow(rig, f"https://me:s3cr3t@{serve_http(rig, answer, tls)}/hall.csv?key=t0ken")
    rig.until(lambda: statuses[:3] == [200, 304, 304])
    versions.append(table({3: 3.5, 2: 2, 1: 1}))
    rig.until(lambda: by_hours_ago(feed) == {3: 3.5, 2: 2, 1: 1})
    assert (statuses.count(200), feed.problems) == (2, [])
    assert not any((rig.folder / "tmp").iterdir())


def test_a_server_that_is_not_trusted_is_refused(rig, tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    feed = follow(rig, f"https://{serve_http(rig, lambda _: (200, {}, table({1: 1}).encode()), tls)}/hall.csv")
    assert "certificate" in rig.until(lambda: feed.problems)[0]


@pytest.mark.parametrize(
    ("scheme", "query", "words"),
    [("https", "?output=csv", ""), ("https", "?k=t0ken", "may be a key"), ("http", "", "without TLS")],
)
def test_another_server_is_shown_no_login_and_no_key(rig, tls, scheme, query, words):
    seen = []

    def answer(request):
        seen.append(request.path + str(request.headers))
        return 200, {}, table({2: 2, 1: 1}).encode()

    moved = {"Location": f"{scheme}://{serve_http(rig, answer, tls if scheme == 'https' else None)}/hall{query}"}
    home = serve_http(rig, lambda _: (307, moved, b""), tls)
    feed = follow(rig, f"https://me:s3cr3t@{home}/hall?key=t0ken&output=csv")
    rig.until(lambda: feed.problems or feed.delivered)
    assert words in "".join(feed.problems)
    assert bool(seen) == bool(feed.delivered) == (not words)
    assert not any(secret in "".join(seen + feed.problems) for secret in ("Authorization", "t0ken", "s3cr3t"))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((404, {}, b""), "HTTP status 404"),
        ((302, {"Location": "/again"}, b""), "redirects over 5 times"),
        ((302, {"Location": "ftp://127.0.0.1/hall.csv"}, b""), "no web address"),
        ((200, {}, b"\n<!DOCTYPE html><p>Share this file</p>"), "a web page"),
        ((200, {}, b"time,pm25\nt0ken is no key,1\n"), "cannot be read"),
        ((200, {"Content-Length": "999"}, table({2: 25, 1: 25})[:-2].encode()), "broke off"),
        ((200, {}, b"x" * (web_file.LARGEST_FILE + 1)), "over 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_trouble_on_the_web_is_told_and_so_is_its_end(rig, answer, words):
    answers = [answer]
    feed = follow(rig, f"http://{serve_http(rig, lambda _: answers[-1])}/hall.csv?key=t0ken")
    problem = rig.until(lambda: feed.problems)[0]
    assert words in problem
    assert "t0ken" not in problem
    assert not feed.delivered
    answers.append((200, {}, table({2: 2, 1: 1}).encode()))
    rig.until(lambda: feed.delivered and feed.problems[1:] == [""])
