import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("AQGATE_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("AIR_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; set AIR_DATA to their folder")
    return folder


@pytest.fixture
def aqgate(capsys):
    """Runs a command in this process, checks its exit status, and returns what it printed (`.out`, `.err`)."""
    from gateway.cli.main import main

    def run(*words, status=0):
        capsys.readouterr()
        ended_with = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert ended_with == status, printed.err
        return printed

    return run


@pytest.fixture
def rig(tmp_path):
    from tests.support.rig import Rig

    with Rig(tmp_path) as rig:
        yield rig
        assert "Traceback" not in rig.log, rig.log


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a test would be skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
