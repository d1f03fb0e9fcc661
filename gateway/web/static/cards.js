// One card for each node.
import { element } from "./dom.js";
import { amount, capital, lengthWords } from "./format.js";
import { link } from "./address.js";

export function ageWords(node) {
  if (node.age === null) return "no reading yet";
  return `${node.is_current ? "" : "old: "}${lengthWords(node.age)} ago`;
}

export function valueLine({ label, estimate, is_valid: isValid, is_lower_bound: isLowerBound }, isCurrent) {
  if (estimate.value === null) return element("p", {}, `${label}: no value`);
  if (!isValid) return element("p", {}, `${label}: no valid value`);
  const number = `${isLowerBound ? "over " : ""}${amount(estimate.value)}`;
  return element("p", {}, `${label} `, isCurrent ? element("b", {}, number) : `was ${number}`, " µg/m³");
}

function card(node, { span }, isChosen) {
  const attributes = {
    "class": node.visits.length ? "card visit" : "card",
    "href": link({ gateway: node.gateway, node: node.name, span }),
    "aria-current": isChosen,
    "data-key": node.title,
  };
  return element("a", attributes,
    element("h3", {}, node.title,
      element("span", { class: `badge air-${node.air?.level ?? "unknown"}` }, capital(node.air?.word ?? "unknown"))),
    node.visits.map(({ words }) => element("p", { class: "reason" }, words)),
    node.values.map((value) => valueLine(value, node.is_current)),
    node.checks.map(({ words }) => element("p", { class: "check" }, words)),
    node.remarks.map((words) => element("p", { class: "faint" }, words)),
    element("p", { class: "faint age" }, ageWords(node)));
}

// They are all in one list, so that a card keeps the focus when it moves to the other group.
export function cards(nodes, choice, shownNode) {
  const toVisit = nodes.filter((node) => node.visits.length);
  const others = nodes.filter((node) => !node.visits.length);
  const heading = (text) => element("h2", { "data-key": text }, text);
  const ofGroup = (group) => group.map((node) => card(node, choice, node === shownNode));
  return [
    toVisit.length > 0 && heading("Needs a visit"),
    ...ofGroup(toVisit),
    toVisit.length > 0 && others.length > 0 && heading("Other nodes"),
    ...ofGroup(others),
  ];
}
