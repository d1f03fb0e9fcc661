"""The package, the unit and the installer."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.cli.main import COMMANDS
from tests.support.rig import AIR, program

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "systemd/aqgate.service"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_the_unit_is_valid_and_hardened():
    verified = run(program("systemd-analyze"), "verify", "--recursive-errors=no", UNIT)
    assert (verified.returncode, verified.stderr) == (0, "")
    scored = run("systemd-analyze", "security", "--offline=true", UNIT).stdout
    assert float(re.search(r"exposure level for aqgate.service: ([\d.]+)", scored)[1]) <= 2.5


def test_help_loads_no_heavy_library():
    script = (
        "import contextlib, sys; from gateway.cli.main import COMMANDS, main\n"
        "for name in COMMANDS:\n    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "sys.exit(' '.join({'numpy', 'pydantic', 'onnxruntime'} & set(sys.modules)) or 0)"
    )
    done = run(sys.executable, "-c", script)
    assert (done.returncode, done.stderr, done.stdout.count("usage: aqgate ")) == (0, "", len(COMMANDS))


@pytest.fixture
def machine(tmp_path):
    """Runs the installer into a folder. Only what would change this machine's users and services is replaced."""
    stubs = tmp_path / "stubs"
    stubs.mkdir()
    scripts = dict.fromkeys(
        ("groupadd", "useradd", "usermod", "chown", "systemctl"), f'echo "${{0##*/}} $*" >> {tmp_path}/calls'
    )
    scripts["systemctl"] += f'\n[ "$1" != is-active ] || [ ! -e {tmp_path}/dies ]'
    scripts["journalctl"] = "true"
    for name, script in (scripts | {"id": '[ "$1" = -u ] && echo 0', "getconf": 'echo "$BITS"'}).items():
        (stubs / name).write_text(f"#!/bin/sh\n{script}\n")
        (stubs / name).chmod(0o755)
    path = f"{stubs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "DESTDIR": str(tmp_path / "root"), "PIP_NO_COMPILE": "0", "TRIAL_SECONDS": "1"}
    return lambda *words, bits=64: run(ROOT / "systemd/install.sh", *words, env=env | {"BITS": str(bits)})


def test_the_installer_refuses_a_32_bit_system(machine, tmp_path):
    done = machine(bits=32)
    assert (done.returncode, "onnxruntime has no build for 32-bit" in done.stderr) == (1, True)
    assert not (tmp_path / "root").exists()


def assert_corrects_without_extras(rig, command):
    rig.start_broker()
    port = rig.node("a")
    (rig.folder / "models.py").write_text("raise SystemExit('a file of the user shadows ours')")
    rig.spawn([command, "run"], rig.env, cwd=rig.folder)
    rig.keep_sending(lambda: port.send(AIR))
    assert rig.until(lambda: rig.readings("a"))[0]["pm25"]["white"] == 11.9
    (data := rig.folder / "data.csv").write_text("time,pm25\n2027-01-02T07:00:00Z,5\n")
    trained = run(command, "train", data, "--reference", data, "--target", "pm25", "--out", rig.folder / "out")
    assert (trained.returncode, "pip install '.[train]'" in trained.stderr) == (2, True)


def test_the_installer_builds_a_working_release_upgrades_it_goes_back_and_removes_it(machine, rig, tmp_path):
    root = tmp_path / "root"
    assert (done := machine()).returncode == 0, done.stderr
    (first,) = root.glob("opt/aqgate/release-*")
    assert "restart" not in (tmp_path / "calls").read_text()
    settings = root / "etc/aqgate/aqgate.env"
    settings.write_text(mine := "AQGATE_NODES__A__URL=serial:///dev/ttyUSB0\n")
    assert machine().returncode == 0
    (second,) = root.glob("opt/aqgate/release-*")
    assert (second != first, settings.read_text(), settings.stat().st_mode & 0o777) == (True, mine, 0o640)
    assert (tmp_path / "calls").read_text().count("systemctl restart aqgate\n") == 1
    assert not (second / "on-trial").exists()

    (tmp_path / "dies").touch()
    (unit := root / "etc/systemd/system/aqgate.service").write_text("the former unit")
    done = machine()
    assert (done.returncode, "the former one is back" in done.stderr) == (1, True)
    assert (list(root.glob("opt/aqgate/release-*")), unit.read_text()) == ([second], "the former unit")
    assert_corrects_without_extras(rig, root / "usr/local/bin/aqgate")

    assert machine("--uninstall").returncode == 0
    assert [path for path in root.rglob("*") if not path.is_dir()] == [settings]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_outside_the_checkout(rig, tmp_path, source):
    git = [program("git"), "-c", "user.name=aqgate", "-c", "user.email=", "-C", tmp_path / "copy"]
    shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"))
    if source == "git":
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *words, check=True)
        requirement = f"git+file://{tmp_path}/copy"
    else:
        run(sys.executable, "-m", "build", "--outdir", tmp_path, tmp_path / "copy", check=True)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", check=True)
    run(sys.executable, "-m", "pip", "--python", tmp_path / "venv", "install", "--no-compile", requirement, check=True)
    shutil.rmtree(tmp_path / "copy")
    assert_corrects_without_extras(rig, tmp_path / "venv/bin/aqgate")
