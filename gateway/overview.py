"""How gateways and their nodes are doing now, in plain words. `status`, the page and /metrics all go by this.

A value is current only while its gateway closes windows and its node is heard. An old one gets no verdict on the air.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.fields import senses
from firmware_bridge.flags import Cause, Effect, Flag
from firmware_bridge.times import SECOND, Duration, Time, parse_time
from firmware_bridge.validity import affected
from gateway.payloads import Estimate, Health, Reading, estimates_of
from gateway.wording import BASES, LABELS, counted, flag_advice, flag_words, length_words, sentence
from models.drift.states import BEYOND, STATES
from models.indices import EUROPEAN_NAMES, EUROPEAN_TOPS, european_index

MISSED_WINDOWS = 3  # after so many, the reading of a node that is not online is old
LEAST_GRACE = 5 * SECOND  # for a window to be corrected and stored


@dataclass(frozen=True)
class GatewayFacts:
    name: str
    health: Health | None
    latest: Mapping[str, Reading | None]  # by node
    silence: str = ""  # why nothing of this gateway is current; empty while it is at work
    unreadable: Sequence[str] = ()  # its topics that could not be understood


@dataclass(frozen=True)
class Problem:
    words: str
    advice: str = ""


@dataclass(frozen=True)
class Air:
    """A category of the European index, for this reading alone."""

    level: int  # from 1, good, to 6
    word: str
    pollutant: str  # the one that decides


@dataclass(frozen=True)
class ValueView:
    target: str
    label: str
    estimate: Estimate
    is_valid: bool
    is_lower_bound: bool
    basis: str  # what it rests on
    learning: str  # what it has learnt from stations, or why it has not


@dataclass
class NodeView:
    name: str
    reading: Reading | None
    age: Duration | None = None  # since the reading's window closed
    is_current: bool = False
    air: Air | None = None
    values: list[ValueView] = field(default_factory=list)
    visits: list[Problem] = field(default_factory=list)  # someone must go to the node
    checks: list[Problem] = field(default_factory=list)  # its settings or its station need a look
    remarks: list[str] = field(default_factory=list)  # on the air, and not on the node
    flags: dict[str, str] = field(default_factory=dict)  # each in words


@dataclass(frozen=True)
class GatewayView:
    name: str
    silence: str
    problems: list[Problem]
    nodes: list[NodeView]  # those that need a visit first


def is_overdue(since_last_window: Duration, window: Duration) -> bool:
    return since_last_window > window + max(window // 2, LEAST_GRACE)


def silence_of(health: Health | None, window: Duration, now: Time) -> str:
    """For a gateway that is known only by what it last said."""
    if not health:
        return "It has not said how it is doing, so its values may be old."
    age = now - parse_time(health["time"])
    if is_overdue(-age, window):
        return f"Its clock is {length_words(-age)} ahead of this one, so the age of its values is unknown."
    if is_overdue(age, window):
        return f"It has said nothing for {length_words(age)}, so its values are old."
    return ""


def overview(facts: GatewayFacts, now: Time) -> GatewayView:
    nodes = [_node_view(facts, name, now) for name in facts.latest]
    nodes.sort(key=lambda node: (not node.visits, not node.checks))
    problems = list(_gateway_problems(facts.health)) if facts.health else []
    if facts.unreadable:
        advice = f"{facts.unreadable[0]} may be from a newer aqgate; upgrade this one."
        problems.append(Problem("Some of what it sends cannot be read here.", advice))
    return GatewayView(facts.name, facts.silence, problems, nodes)


def _gateway_problems(health: Health) -> Iterator[Problem]:
    store = health["store"]
    if store["state"] == "memory":
        advice = f"The values here are live, but a restart would lose them. The cause: {store['problem']}."
        yield Problem("The disk cannot be written, so no history is being kept.", advice)
    elif store["state"] != "ok":
        yield Problem(f"The store is {store['state'].replace('_', ' ')}.", sentence(store["problem"] or ""))
    if not health["protocol"]:
        waiting = f"Waiting for it: {counted(health['backlog'], 'message')}."
        yield Problem("The MQTT broker is not connected.", f"{waiting} {sentence(health.get('broker_problem') or '')}")
    if health["denied"]:
        yield Problem("The broker refuses some topics.", f"Check its ACL for {health['denied'][0]}.")
    if health["lost"]:
        yield Problem(f"{counted(health['lost'], 'message')} never reached the broker.")
    for station, problem in health.get("feeds", {}).items():
        if problem:
            yield Problem(f"The feed of station {station} cannot be read.", sentence(problem))
    if not health["clock_synchronised"]:
        yield Problem("The clock is not synchronised, so times may be wrong.")


def _node_view(facts: GatewayFacts, name: str, now: Time) -> NodeView:
    reading = facts.latest[name]
    node = NodeView(name, reading)
    ports = facts.health["ports"] if facts.health else {}
    own_ports = {port: state for port, state in ports.items() if name in (port, state.get("part_of"))}
    for port, state in own_ports.items():
        if state["problem"]:
            node.visits.append(_port_problem(name, port, state["problem"]))
    if not reading:
        return node

    window = reading["seconds"] * SECOND
    closed = parse_time(reading["time"]) + window
    node.age = max(now - closed, 0)
    is_recent = abs(now - closed) <= MISSED_WINDOWS * window
    # A node may speak only every few minutes. But a reading from before the gateway started says nothing of now.
    is_heard = any(state["online"] for state in own_ports.values())
    is_of_this_run = facts.health is not None and closed > _started(facts.health)
    node.is_current = not facts.silence and is_of_this_run and (is_recent or is_heard)
    _add_values(node, reading, facts.health)
    _add_flags(node, reading)
    if node.is_current:
        node.air = _air(node.values)
    return node


def _port_problem(node: str, port: str, diagnosis: str) -> Problem:
    """A diagnosis gives the cause, and after a semicolon what to do."""
    if port != node:
        return Problem(f"Its part “{port}” gives nothing usable.", sentence(diagnosis))
    cause, _, advice = diagnosis.partition("; ")
    return Problem(sentence(f"no data: {cause}"), sentence(advice))


def _started(health: Health) -> Time:
    return parse_time(health["time"]) - health["uptime_seconds"] * SECOND


def _add_values(node: NodeView, reading: Reading, health: Health | None) -> None:
    repair = health.get("repair", []) if health else []
    standings = {each["target"]: each for each in repair if each["node"] == node.name}
    block = _as_block(reading)
    for target, estimate in estimates_of(reading).items():
        label = LABELS[target]
        standing = standings.get(target)
        is_saturated = any(flag.cause == Cause.SATURATED and senses(target, flag.subject) for flag in block.flags)
        node.values.append(
            ValueView(
                target,
                label,
                estimate,
                is_valid=estimate["value"] is not None and not affected(block, target, Effect.INVALIDATES).item(),
                is_lower_bound=is_saturated,
                basis=_basis_words(estimate),
                learning=standing["message"] if standing else "",
            )
        )
        if standing and standing["is_problem"]:
            node.checks.append(Problem(f"{label} learns nothing from its station.", standing["message"]))
        _add_drift(node, label, estimate)


def _basis_words(estimate: Estimate) -> str:
    words = BASES.get(estimate["basis"] or "", "")
    return words if estimate.get("validated", True) else f"{words}, which was never checked against a reference"


def _add_drift(node: NodeView, label: str, estimate: Estimate) -> None:
    """Smoke takes a value beyond its calibration, and that is no fault of the node's."""
    if estimate["drift"] != "drifted":
        return
    if estimate.get("cause") == BEYOND.cause:
        node.remarks.append(f"{label} is far outside the usual, as in smoke, so its number is less exact.")
        return
    advice = next((state.message for state in STATES if state.cause == estimate.get("cause")), "")
    node.visits.append(Problem(f"{label} has drifted.", advice.format(label)))


def _add_flags(node: NodeView, reading: Reading) -> None:
    explained = {value.target for value in node.values if value.learning in (each.advice for each in node.checks)}
    for flag in map(Flag, reading["flags"]):
        node.flags[flag] = flag_words(flag)
        problem = Problem(flag_words(flag), flag_advice(flag))
        if flag.cause == Cause.SILENT:  # its port's problem, or its lack of input, says so already
            continue
        if flag.is_fault:
            node.visits.append(problem)
        elif flag.cause == Cause.NO_INPUT and Flag.of(Cause.SILENT, flag.subject) in reading["flags"]:
            node.visits.append(Problem(problem.words, "Check its power and its cable."))
        elif flag.cause == Cause.NO_INPUT:
            node.checks.append(Problem(problem.words, "It may only be slow to speak."))
        elif flag.cause in (Cause.FOG, Cause.WARM_UP):
            node.remarks.append(problem.words)
        elif problem.advice and flag.cause != Cause.REMOTE_REPAIR and flag.subject not in explained:
            node.checks.append(problem)
    # One sensor's fault raises a flag on each of its fields.
    node.visits = list(dict.fromkeys(node.visits))
    node.remarks = list(dict.fromkeys(node.remarks))


def _as_block(reading: Reading) -> Block:
    fields = {name: np.array([[value]], float) for name, value in reading["raw"].items()}
    flags = {Flag(flag): np.ones((1, 1), bool) for flag in reading["flags"]}
    return Block((reading["node"],), np.zeros(1, int), np.ones(1, int), np.ones((1, 1), int), fields, flags)


def _air(values: list[ValueView]) -> Air | None:
    """That of the worst pollutant. As in the indices, a data sheet's value is too rough to count."""
    found = []
    for value in values:
        if value.is_valid and value.target in EUROPEAN_TOPS and value.estimate["basis"] != "datasheet":
            level = int(european_index(value.target, np.array(value.estimate["value"])))
            found.append(Air(level, EUROPEAN_NAMES[level - 1], value.label))
    return max(found, key=lambda air: air.level, default=None)
