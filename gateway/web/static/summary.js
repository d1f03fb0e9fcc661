// The top of the page: how the air is now, and what is wrong with the gateways.
import { element } from "./dom.js";
import { capital, counted } from "./format.js";
import { link } from "./address.js";

const ADVICE = {
  3: "People who are sensitive may want to avoid hard exercise in this air.",
  4: "Cut down on hard exercise in this air, above all if you are sensitive.",
  5: "Avoid exercise in this air. Get away from the source if you can.",
  6: "Breathe as little of this air as you can.",
};

export function verdictOf(nodes) {
  const judged = nodes.filter((node) => node.air);
  const worst = judged.reduce((a, b) => (b.air.level > a.air.level ? b : a), judged[0]);
  return { judged, worst };
}

function tally(nodes, judged) {
  const counts = new Map();
  for (const { air } of [...judged].sort((a, b) => b.air.level - a.air.level)) counts.set(air.word, (counts.get(air.word) ?? 0) + 1);
  if (judged.length < nodes.length) counts.set("unknown", nodes.length - judged.length);
  return `Of ${nodes.length} nodes: ${[...counts].map(([word, count]) => `${count} ${word}`).join(", ")}.`;
}

function verdict(nodes) {
  const { judged, worst } = verdictOf(nodes);
  if (!worst) {
    return element("div", { id: "verdict" }, element("h1", { "aria-live": "polite" }, "The air now is unknown"),
      element("p", {}, "No node has a current value that can be trusted."));
  }
  const isEverywhere = judged.length === nodes.length && judged.every(({ air }) => air.level === worst.air.level);
  const where = element("a", { href: link({ gateway: worst.gateway, node: worst.name }) }, worst.title);
  const causes = worst.air.level > 1 && `Because of ${worst.air.pollutant}. `;
  return element("div", { id: "verdict", class: `air-${worst.air.level}` },
    element("h1", { "aria-live": "polite" }, `The air is ${worst.air.word} now`, !isEverywhere && [" at ", where]),
    element("p", {}, causes, ADVICE[worst.air.level]),
    nodes.length > 1 && element("p", {}, tally(nodes, judged)));
}

export function problem({ words, advice }) {
  return element("p", {}, element("strong", {}, words), advice && ` ${advice}`);
}

function notices(gateway, isAlone) {
  const name = isAlone ? "The gateway" : `Gateway ${gateway.name}`;
  if (gateway.silence) {
    return element("div", { class: "trouble", role: "alert", "data-key": gateway.name },
      problem({ words: `${name} is not giving readings.`, advice: gateway.silence }));
  }
  return gateway.problems.length > 0
    && element("div", { class: "notice", "data-key": gateway.name }, !isAlone && `${name}:`, gateway.problems.map(problem));
}

export function summary({ gateways, others_problem: othersProblem }, nodes, outage) {
  const visits = nodes.filter((node) => node.visits.length).length;
  const names = gateways.length === 1 ? gateways[0].name : counted(gateways.length, "gateway");
  return [
    element("p", { class: "faint" }, `aqgate · ${names}`, visits > 0 && ` · ${counted(visits, "node")} ${visits === 1 ? "needs" : "need"} a visit`),
    verdict(nodes),
    outage && element("div", { class: "trouble", role: "alert", "data-key": "outage" },
      problem({ words: "The gateway does not answer.", advice: "The values below are old. It has stopped or hangs, or the network is down." })),
    ...(outage ? [] : gateways.map((gateway) => notices(gateway, gateways.length === 1))),
    othersProblem && element("div", { class: "notice" }, problem({ words: "Other gateways:", advice: `${capital(othersProblem)}.` })),
  ];
}
