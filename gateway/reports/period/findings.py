"""The report's first screen: what the air was like, and how far the data can say."""

import math
from collections.abc import Iterator
from datetime import tzinfo

from firmware_bridge.fields import TARGETS, senses
from firmware_bridge.flags import Cause, Effect
from firmware_bridge.means import COMPLETE_SHARE, LONGEST_INTERVAL
from firmware_bridge.times import DAY
from gateway.reports.page import Conclusion, Tone, time_text
from gateway.reports.period.summary import NodeSummary, Pollutant
from gateway.reports.text_table import percent
from gateway.wording import LABELS, counted, flag_words, length_words
from models.evaluation.limits import EU_2030, EU_NOW, LIMITS, WHO, Exceedances, RangedMeans, exceedances

NOTABLE_GAP = DAY


def by_target(nodes: list[NodeSummary]) -> dict[str, list[Pollutant]]:
    """The highest mean first."""
    pollutants = [pollutant for node in nodes for pollutant in node.pollutants]
    pollutants.sort(key=lambda each: math.inf if math.isnan(each.mean.value) else -float(each.mean.value))
    groups = {target: [each for each in pollutants if each.target == target] for target in TARGETS}
    return {target: group for target, group in groups.items() if group}


def air_findings(nodes: list[NodeSummary]) -> Iterator[Conclusion]:
    for target, pollutants in by_target(nodes).items():
        measured = [each for each in pollutants if not math.isnan(each.mean.value)]
        if measured:
            yield _air_finding(target, measured)


def _air_finding(target: str, pollutants: list[Pollutant]) -> Conclusion:
    highest = pollutants[0]
    is_network = len(pollutants) > 1
    label = LABELS[target]
    mean = f"The mean was {mean_text(highest.mean)} µg/m³"
    if is_network:
        lowest = pollutants[-1]
        mean = f"The mean was highest at {highest.node}, {mean_text(highest.mean)} µg/m³, "
        mean += f"and lowest at {lowest.node}, {mean_text(lowest.mean)}"
    if target not in LIMITS:
        return Conclusion(label, target, "doubt", f"{mean}.", ["This report holds no limit for it."])

    limits = LIMITS[target]
    guideline = limits[WHO].day
    assert guideline
    counts = {each.node: exceedances(each.days, guideline) for each in pollutants}
    worst = max(
        pollutants, key=lambda each: (counts[each.node].above, counts[each.node].most, counts[each.node].out_of)
    )
    found = counts[worst.node]
    reasons = [f"{mean}. The WHO guideline for a whole year is {limits[WHO].year:g}."]
    if not found.out_of:
        return Conclusion(label, target, "doubt", "No day has enough values to be judged.", reasons)

    headline = f"Within the WHO's daily guideline on every day that could be judged ({found.out_of})"
    if found.above:
        headline = f"Above the WHO's daily guideline on {found.above} of {counted(found.out_of, 'day')}"
    if is_network and found.above:
        headline += f" at {worst.node}"
    reasons.insert(0, _certainty(found))
    if is_network:
        affected = sum(each.above > 0 for each in counts.values())
        reasons[0] += f" Nodes with such a day: {affected} of {len(pollutants)}."
    authority = EU_NOW if limits[EU_NOW].day else EU_2030
    eu_limit = limits[authority].day
    assert eu_limit
    eu = max((exceedances(each.days, eu_limit) for each in pollutants), key=lambda each: each.above)
    at_most = " at the worst node" if is_network else ""
    reasons.insert(1, f"Days above the {authority} ({eu_limit:g} µg/m³){at_most}: {count_text(eu)}.")
    tone: Tone = "good"
    if found.most:
        tone = "bad" if found.least else "mixed"
    return Conclusion(label, target, tone, f"{headline}.", reasons)


def _certainty(found: Exceedances) -> str:
    if found.least == found.most:
        return "The sensor's uncertainty does not change that."
    return f"Given the sensor's uncertainty, it was truly above on {found.least} to {counted(found.most, 'day')}."


def data_findings(nodes: list[NodeSummary], anchors: dict[str, str], zone: tzinfo) -> Iterator[Conclusion]:
    """The nodes whose figures speak for too little of the period, the least complete first."""
    for node in sorted(nodes, key=lambda node: min((each.completeness for each in node.pollutants), default=0)):
        if not node.pollutants:
            headline = "Gave no pollutant's value" if node.tally.heard.windows else "Gave no readings"
            yield Conclusion(node.name, anchors[node.name], "doubt", f"{headline} in this period.")
            continue
        reasons = [completeness_text(node, each, zone) for each in node.pollutants if _is_patchy(each)]
        if reasons:
            yield Conclusion(node.name, anchors[node.name], "doubt", "Its figures miss part of the period.", reasons)


def _is_patchy(pollutant: Pollutant) -> bool:
    gap = pollutant.longest_gap
    return pollutant.completeness < COMPLETE_SHARE or gap.end - gap.start >= NOTABLE_GAP


def completeness_text(node: NodeSummary, pollutant: Pollutant, zone: tzinfo) -> str:
    text = f"{LABELS[pollutant.target]} has valid values for {percent(pollutant.completeness)} of the period."
    gap = pollutant.longest_gap
    if gap.end - gap.start > LONGEST_INTERVAL:
        text += f" The longest gap is {length_words(gap.end - gap.start)}, from {time_text(gap.start, zone)}."
    causes: dict[str, None] = {}
    for flag, spell in node.tally.flags.items():
        concerns_it = flag.subject == pollutant.target or senses(pollutant.target, flag.subject)
        costs_values = flag.has(Effect.INVALIDATES) or flag.cause in (Cause.NO_INPUT, Cause.NO_CALIBRATION)
        if concerns_it and costs_values and spell.first < gap.end and spell.last > gap.start:
            causes[flag_words(flag)] = None
    if causes and gap.end - gap.start > LONGEST_INTERVAL:
        text += f" Noted at the time: {' '.join(causes)}"
    return text


def mean_text(mean: RangedMeans) -> str:
    if math.isnan(mean.value):
        return "none"
    return f"{float(mean.value):.1f} ({float(mean.low):.1f} to {float(mean.high):.1f})"


def count_text(found: Exceedances) -> str:
    if not found.out_of:
        return "unknown"
    if found.least == found.most:
        return f"{found.above:,}"
    return f"{found.above:,} ({found.least:,} to {found.most:,})"
