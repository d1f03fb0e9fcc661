"""One calibration's windows of one node and day go through its correctors: the one from beside, then the nearby one."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.times import HOUR, HourNumber
from models.calibration.folder import Calibration
from models.deployment import NodeProfile
from models.estimates import Correction
from models.repair import watching
from models.repair.node_repair import NodeRepair
from models.repair.online.corrector import CorrectedWindows, NodeWindows, OnlineCorrector, Situation
from models.repair.online.priors import model_beside, model_nearby
from models.repair.online.review import StationFinding
from models.repair.online.signals import CALIBRATED, OWN
from models.repair.reference import ReferenceHours
from models.repair.rules import RepairRules

DEAD_SPAN = 1.5  # a dead sensor's interval reaches this many times the station's level


class Repaired(NamedTuple):
    value: Floats
    half_width: Floats
    correction: Ints
    findings: list[StationFinding]  # of the station that the node has now
    finding_index: Ints  # for each window


@dataclass(frozen=True)
class NodeCorrection:
    target: str
    repair: NodeRepair
    profile: NodeProfile
    reference: ReferenceHours
    rules: RepairRules

    def correct(self, calibration: Calibration, windows: NodeWindows) -> Repaired:
        hour = int(windows.time[0]) // HOUR
        zeros = np.zeros(len(windows.time), int)
        result = Repaired(windows.signals[:, CALIBRATED], windows.half_width, zeros, [StationFinding()], zeros)
        beside = self._corrector_beside(calibration, hour)
        if beside:
            corrected = beside.correct(windows, self._situation(calibration, is_near=False))
            result = _layered(result, corrected, Correction.REPAIRED, has_station=bool(self.profile.beside))
            result = _with_inherited_error(result, self.repair.inherited_share)

        nearby = self._corrector_nearby(calibration, beside, hour)
        if nearby:
            # Once a station beside the node has taught it, what came from across town has had its day.
            still_serves = (result.correction == Correction.NONE) | (not self.profile.beside)
            signals = windows.signals.copy()
            signals[:, CALIBRATED] = result.value
            windows_so_far = windows._replace(signals=signals, half_width=result.half_width)
            corrected = nearby.correct(windows_so_far, self._situation(calibration, is_near=True))
            corrected.corrected.is_corrected[~still_serves] = False
            result = _layered(result, corrected, Correction.NEARBY, has_station=bool(self.profile.near))
            if not still_serves[-1]:
                del self.repair.nearby[calibration.id]
        return _widened_if_dead(result, windows)

    def _corrector_beside(self, calibration: Calibration, hour: HourNumber) -> OnlineCorrector | None:
        correctors = self.repair.beside
        if self.profile.beside and calibration.id not in correctors:
            # A challenger takes the champion's scales, so that it is corrected from its first day.
            scales = next((each.log.scales for each in correctors.values()), None)
            model = model_beside(self.target, is_sure=calibration.manifest.is_anchored)
            correctors[calibration.id] = OnlineCorrector.start(self.target, model, hour, 0, scales)
        return correctors.get(calibration.id)

    def _corrector_nearby(
        self, calibration: Calibration, beside: OnlineCorrector | None, hour: HourNumber
    ) -> OnlineCorrector | None:
        correctors = self.repair.nearby
        if self.profile.near and calibration.id not in correctors:
            trained = calibration.manifest.trained_period
            verified_at = trained.end // HOUR if trained else hour
            is_sure = calibration.manifest.is_anchored
            if beside and beside.is_ready:
                verified_at, is_sure = beside.learner.live.hour, True
            model = model_nearby(self.target, is_sure)
            correctors[calibration.id] = self.rules.nearby_corrector.start(self.target, model, hour, hour - verified_at)
        return correctors.get(calibration.id)

    def _situation(self, calibration: Calibration, is_near: bool) -> Situation:
        stays = [stay for stay in self.repair.stays if stay.is_near == is_near]
        return Situation(
            observe=partial(self.reference.during, stays, self.target),
            has_station=bool(self.profile.near if is_near else self.profile.beside),
            learns=self.rules.learns,
            fades=calibration.manifest.is_anchored,
            validated_error=calibration.manifest.scores.get("mae"),
        )


def _layered(below: Repaired, result: CorrectedWindows, kind: Correction, has_station: bool) -> Repaired:
    value, half_width, is_corrected = result.corrected
    return Repaired(
        np.where(is_corrected, value, below.value),
        np.where(is_corrected, half_width, below.half_width),
        np.where(is_corrected, kind, below.correction),
        result.findings if has_station else below.findings,
        result.hour_index if has_station else below.finding_index,
    )


def _with_inherited_error(result: Repaired, share: float | None) -> Repaired:
    if share is None:
        return result
    is_corrected = result.correction != Correction.NONE
    return result._replace(
        half_width=np.where(is_corrected, np.hypot(result.half_width, share * result.value), result.half_width),
        correction=np.where(is_corrected, Correction.TRANSFER, Correction.NONE),
    )


def _widened_if_dead(result: Repaired, windows: NodeWindows) -> Repaired:
    """A window in which the sensor reads something again is no longer part of that finding."""
    if not any(finding.unseen_level for finding in result.findings):
        return result
    unseen_level = np.array([finding.unseen_level for finding in result.findings])[result.finding_index]
    has_revived = (unseen_level > 0) & (windows.signals[:, OWN] > watching.NOTHING)
    half_width = np.maximum(result.half_width, DEAD_SPAN * unseen_level * ~has_revived)
    finding_index = np.where(has_revived, len(result.findings), result.finding_index)
    return result._replace(
        half_width=half_width, findings=[*result.findings, StationFinding()], finding_index=finding_index
    )
