"""The opening of the terminal's text and of the report."""

from collections.abc import Mapping

from firmware_bridge.times import Period
from gateway.offline.evaluating import AgainstReference, WithoutReference
from gateway.reports.evaluation.uses import CEN_USES, NodeUses, faults_text, worst_first
from gateway.reports.page import Conclusion, Tone, time_text
from gateway.reports.text_table import number
from gateway.wording import sentence
from models.evaluation.agreement import FEWEST_FOR_A_MAJORITY
from models.evaluation.held_out import HELD_OUT
from models.evaluation.pairs import Pairs

SECOND_HAND = (
    "The standards' limits were taken from other tools and summaries, not from the official texts. A verdict describes "
    "this site and period, and is no certification."
)
NO_ACCURACY = "There is no reference, so this says nothing of accuracy: nodes can agree and all be wrong."


def scope(everyone: list[Pairs]) -> str:
    extent = Period(min(pairs.extent.start for pairs in everyone), max(pairs.extent.end for pairs in everyone))
    zone = everyone[0].zone
    return f"{time_text(extent.start, zone)} to {time_text(extent.end, zone)}, {zone} time"


def node_findings(result: AgainstReference, anchors: Mapping[str, str]) -> list[Conclusion]:
    """The worst first."""
    evaluation = result.evaluation
    unscored = [
        Conclusion(node, "", "bad", "Not scored.", [sentence(why)]) for node, why in evaluation.unscored.items()
    ]
    scored = [
        Conclusion(each.node.name, anchors.get(each.node.name, ""), _tone(each), each.headline, each.reasons)
        for each in worst_first(evaluation)
    ]
    return [*unscored, *scored]


def _tone(uses: NodeUses) -> Tone:
    if not any(use.verdict for use in uses.uses):
        return "doubt"
    if uses.purposes in ([], [CEN_USES[3]]):
        return "bad"
    is_fair_test = uses.node.scored_on == HELD_OUT and not uses.node.faults
    return "good" if uses.share_passed == 1 and is_fair_test else "mixed"


def likeness_findings(result: WithoutReference, anchors: Mapping[str, str]) -> list[Conclusion]:
    """The most different first."""
    found = result.side_by_side
    pairs_of = {pairs.node: pairs for pairs in found.nodes}
    findings = []
    for node, likeness in found.likeness.items():
        pairs = pairs_of[node]
        faults = faults_text(pairs.faults, pairs)
        figures = (
            f"It differs from the median by {number(likeness.mae)} µg/m³ on average, with a bias of "
            f"{number(likeness.bias, sign='+')}, a slope of {number(likeness.slope, 2)} and R {number(likeness.r, 2)}."
        )
        tone: Tone = "mixed" if faults else "good"
        if likeness.is_odd:
            tone = "bad"
            headline = "The odd one out."
        elif not likeness.n:
            tone = "doubt"
            headline = "It was never there with the others."
        elif len(found.nodes) < FEWEST_FOR_A_MAJORITY:
            tone = "doubt"
            headline = "Of two nodes, neither can be called the odd one."
        elif not found.odd_ones and result.agreement[found.output].verdict == "FAIL":
            tone = "mixed"
            headline = "The nodes disagree, and none more than the others."
        else:
            headline = "In line with the others."
        findings.append(Conclusion(node, anchors.get(node, ""), tone, headline, [*faults, figures]))
    return [*(Conclusion(node, "", "bad", "Gave no values to compare.") for node in result.left_out), *findings]
