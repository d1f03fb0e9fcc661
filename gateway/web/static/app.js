// Asks the gateway every few seconds, and draws what it last said. Whatever cannot be confirmed is shown as old.
import { element, update } from "./dom.js";
import { MINUTE, capital } from "./format.js";
import { SPANS, chosen } from "./address.js";
import { summary, verdictOf } from "./summary.js";
import { cards } from "./cards.js";
import { detail } from "./detail.js";
import { forgetCursors } from "./chart.js";

const REFRESH_MS = 5000;
const ANSWER_MS = 4000;
const HISTORY_ANSWER_MS = 30000;
const UNCONFIRMED_MS = 3 * REFRESH_MS; // as after the device has slept
const $ = (selector) => document.querySelector(selector);

let present = null; // the gateway's last answer
let answeredAt = 0;
let isOutage = false;
let past = { key: "" }; // the series on view, or why there is none

async function load(path, patience) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (response.status === 401) location.reload(); // the token has changed
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function currentNodes() {
  const elapsed = Math.max(Date.now() - answeredAt, 0);
  const isUnconfirmed = isOutage || elapsed > UNCONFIRMED_MS;
  return present.gateways.flatMap((gateway, at) => gateway.nodes.map((node) => ({
    ...node,
    gateway: at ? gateway.name : null,
    title: present.gateways.length > 1 ? `${gateway.name} / ${node.name}` : node.name,
    age: node.age === null ? null : node.age + elapsed,
    ...(isUnconfirmed && { is_current: false, air: null }),
  })));
}

// Until the viewer chooses, it is the gateway's first node by name, which does not change from one refresh to the next.
function choiceAmong(nodes) {
  const choice = chosen();
  choice.node ??= nodes.filter((node) => !node.gateway).map((node) => node.name).sort()[0];
  return { choice, node: nodes.find(({ gateway, name }) => gateway === choice.gateway && name === choice.node.toLowerCase()) };
}

function draw() {
  if (!present) {
    if (isOutage) update($("#summary"), element("p", { class: "trouble", role: "alert" }, "The gateway does not answer."));
    return;
  }
  const nodes = currentNodes();
  const { choice, node } = choiceAmong(nodes);
  const { worst } = verdictOf(nodes);
  document.title = `${capital(worst?.air.word ?? "unknown")} · aqgate ${present.gateways[0].name}`;
  update($("#summary"), summary(present, nodes, isOutage));
  update($("#nodes"), cards(nodes, choice, node));
  update($("#detail"), detail(node, choice, past, present.now, $("#detail").clientWidth));
}

async function refreshPast() {
  const { choice, node } = choiceAmong(currentNodes());
  if (!node || node.gateway) return;
  const query = new URLSearchParams({ node: node.name, span: choice.span });
  if (choice.at) query.set("end", choice.at + SPANS[choice.span] / 2);
  const key = String(query);
  const changesSlowly = SPANS[choice.span] > SPANS.day || choice.at;
  if (key === past.key && (past.isLoading || (changesSlowly && !past.error && Date.now() - past.at < MINUTE))) return;
  // The former chart of the same node stays until the new one comes, so that it keeps the focus.
  const request = { key, node: node.name, at: Date.now(), isLoading: true };
  if (past.node === node.name) Object.assign(request, { series: past.series, error: past.error });
  past = request;
  try {
    request.series = await load(`api/series?${query}`, HISTORY_ANSWER_MS);
    request.error = null;
  } catch (error) {
    request.error = error.message;
  }
  request.isLoading = false;
  draw();
}

async function refresh() {
  try {
    present = await load("api/nodes", ANSWER_MS);
    answeredAt = Date.now();
    isOutage = false;
    present.colours.forEach((colour, at) => document.documentElement.style.setProperty(`--air-${at + 1}`, colour));
  } catch {
    isOutage = true;
  }
  const pastComes = !isOutage && refreshPast();
  draw();
  await pastComes;
}

function bringIntoView() {
  $("#detail h2")?.focus({ preventScroll: true });
  $("#detail").scrollIntoView();
}

addEventListener("hashchange", () => {
  if (!present) return;
  forgetCursors();
  refreshPast();
  draw();
});
// A click on the node that is chosen already changes no address, so this cannot wait for that.
addEventListener("click", (event) => {
  if (event.target.closest(".card, #verdict a")) setTimeout(bringIntoView);
  if (event.target.closest("li a")) $(".controls").scrollIntoView();
});
addEventListener("chartchange", draw);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => {
  draw();
  if (!document.hidden) refresh();
});
setInterval(() => (document.hidden ? draw() : refresh()), REFRESH_MS);

if (location.search) history.replaceState(null, "", location.pathname + location.hash); // the token is now a cookie
await refresh();
if (chosen().node) bringIntoView();
