"""A store with a past, made by the daemon's own recorder."""

import numpy as np

from gateway.config.environment import parse_settings
from gateway.daemon.recorder import Recorder


def record_history(env, block):
    recorder = Recorder(parse_settings(env))
    for column in np.flatnonzero(block.samples.any(axis=0)):
        recorder.record(int(block.time[column]), block.windows([column]), [], {})
    recorder.close()


def gateway_with_history(folder, block, nodes=None):
    """The words that name its settings in a command."""
    env = {"AQGATE_STATE_DIR": str(folder / "state"), "AQGATE_WINDOW_SECONDS": str(block.duration[0] // 1000)}
    env |= {f"AQGATE_NODES__{node.upper()}__URL": f"serial:///{node}" for node in nodes or block.nodes}
    (folder / "state").mkdir()
    record_history(env, block)
    (folder / "aqgate.env").write_text("".join(f"{name}={value}\n" for name, value in env.items()))
    return ["--env-file", folder / "aqgate.env"]
