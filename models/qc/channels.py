"""Two particle sensors in one box, A and B, become one value."""

import numpy as np

from firmware_bridge.block import Floats, Mask
from models.state import State

# The US EPA's test of disagreement.
LEAST_GAP, LEAST_RELATIVE_GAP = 5.0, 0.7
LEAST_LIVE_READING = 2.0


def merge_channels(state: State, name: str, a: Floats, b: Floats) -> tuple[Floats, tuple[Mask, Mask]]:
    """Their mean while they agree, else the believable one; and where A, and where B, is blamed.

    The lower channel is believed only if it was alive and carrying on as before when they parted. Otherwise it may be
    dead while the other sees real smoke.
    """
    mean, gap, lower, higher = (a + b) / 2, np.abs(a - b), np.fmin(a, b), np.fmax(a, b)
    both = ~np.isnan(mean)
    apart = (gap > LEAST_GAP) & (gap > LEAST_RELATIVE_GAP * mean)
    last_agreed = state.hold(f"channels/{name}/agreed", both & ~apart, mean)[1]
    last_a, last_b = (state.hold(f"channels/{name}/{side}", both, v)[0] for side, v in (("a", a), ("b", b)))
    moving = np.where(a < b, a != last_a, b != last_b)
    alive = (lower >= LEAST_LIVE_READING) & moving & ~(lower < last_agreed / 2)
    parting = apart & (state.hold(f"channels/{name}/apart", both, apart)[0] != 1)
    trust_lower = state.hold(f"channels/{name}/trust_lower", parting, alive)[1] == 1
    chosen = np.where(trust_lower, lower, higher)
    return np.where(both & ~apart, mean, chosen), (apart & (a != chosen), apart & (b != chosen))
