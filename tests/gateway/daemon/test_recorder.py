"""The worker's side of the daemon."""

import numpy as np
import pytest

from gateway.config.environment import parse_settings
from gateway.daemon.recorder import Recorder
from tests.support.windows import block_of, wavy


@pytest.mark.parametrize("is_clean", [True, False])
def test_drift_survives_a_restart(tmp_path, is_clean):
    variables = {"AQGATE_STATE_DIR": str(tmp_path), "AQGATE_NODES__A__URL": "serial:///dev/null"}
    block = block_of(pm25_atm=np.round([*wavy(70), *wavy(50, 600)], 1))
    recorder = Recorder(parse_settings(variables))
    for column, time in enumerate(block.time.tolist()):
        if column == 60:
            recorder.checkpoint()
        if column == 115:
            (recorder if is_clean else recorder.store).close()
            recorder = Recorder(parse_settings(variables))
        recorder.record(time, block.windows([column]), [], {})
    messages = list(recorder.store.since(0))
    assert all('"drift":"drifted"' in message.payload for message in messages[-8:])
    assert sum(message.kind == "event" for message in messages) == 2
