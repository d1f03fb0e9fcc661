"""`check` runs outside the service's sandbox, and must tell all the same what the service may write."""

import shutil
from pathlib import Path

from gateway.diagnostics import storage


def test_a_state_folder_that_the_unit_does_not_open_fails(tmp_path, monkeypatch):
    unit, env, state = tmp_path / "aqgate.service", tmp_path / "aqgate.env", tmp_path / "my ssd"
    shutil.copy(Path(__file__).parents[3] / "systemd/aqgate.service", unit)
    monkeypatch.setattr(storage, "UNIT", unit)
    monkeypatch.setattr(storage, "SYSTEM_ENV_FILE", env)
    monkeypatch.setattr(storage, "SERVICE_USER", tmp_path.owner())
    grade, _, finding = storage.state_folder(state, env)
    assert (grade, "run systemd/install.sh again" in finding) == ("FAIL", True)
    assert storage.state_folder(state, tmp_path / "another.env")[0] == "ok"
    (tmp_path / "aqgate.service.d").mkdir()
    (tmp_path / "aqgate.service.d/ssd.conf").write_text(f'[Service]\nReadWritePaths="{state}"\n')
    assert storage.state_folder(state, env)[0] == "ok"
