// The chosen node: what is wrong with it, its charts and its events.
import { element } from "./dom.js";
import { amount, moment } from "./format.js";
import { SPANS, link } from "./address.js";
import { problem } from "./summary.js";
import { chart } from "./chart.js";

const PANEL_PADDING = 34;

function fact(name, text) {
  return text ? [element("dt", {}, name), element("dd", {}, text)] : [];
}

function timeControls(choice, series, now) {
  const length = SPANS[choice.span];
  const middle = choice.at ?? now - length / 2;
  const later = middle + length / 2;
  // A button that cannot be used stays focusable, or a viewer who pressed it would lose their place.
  const step = (text, at, isPossible) => element("button", {
    "aria-disabled": !isPossible,
    "onclick": () => isPossible && location.assign(link({ ...choice, at })),
  }, text);
  function goTo(event) {
    event.preventDefault();
    const at = new Date(event.target.elements.at.value).getTime();
    location.assign(link({ ...choice, span: "hour", at }));
  }
  return element("div", { class: "controls" },
    element("span", { class: "spans" }, Object.keys(SPANS).map((span) =>
      element("a", { href: link({ ...choice, span }), "aria-current": span === choice.span }, span))),
    element("span", {},
      step("‹ Earlier", middle - length / 2, series?.has_earlier),
      step("Later ›", later + length / 2 < now ? later : null, choice.at !== null),
      step("Now", null, choice.at !== null)),
    element("form", { onsubmit: goTo },
      element("input", { name: "at", type: "datetime-local", required: "", "aria-label": "A time to go to" }),
      element("button", {}, "Go")));
}

function technicalDetails(node) {
  const index = node.reading?.index;
  const boxes = ({ estimate }) => `The ${estimate.by} box serves. White gives ${estimate.white}, and black ${estimate.black ?? "nothing"}. `
    + `Calibration ${estimate.calibration} (${estimate.basis}); drift state ${estimate.drift}.`;
  return element("details", { class: "panel" }, element("summary", {}, "Technical details of the latest reading"),
    element("p", { class: "faint" }, "A calibration has two models. The black box is learnt from data, and serves in air that it knows. "
      + "The white box is a plain formula, and takes over in other air, such as smoke."),
    element("dl", {},
      ...fact("Window", `${node.reading.seconds} s from ${moment(Date.parse(node.reading.time))}, ${node.reading.samples} samples`),
      ...node.values.filter(({ estimate }) => estimate.by).flatMap((value) => fact(value.label, boxes(value))),
      ...fact("US AQI", index && `${index.us_aqi_instant} for this window; ${index.us_aqi_nowcast ?? "none yet"} by NowCast, over recent hours`),
      ...fact("European index", index?.european_name && `${index.european_name} for the last whole hour`),
      ...Object.entries(node.flags).flatMap(([flag, words]) => fact(flag, words)),
      ...fact("Raw fields", Object.entries(node.reading.raw).map(([name, value]) => `${name} ${value}`).join(", "))));
}

function trust(value, node) {
  if (!value?.basis) return null;
  const { low, high } = value.estimate;
  const range = value.is_valid && node.is_current ? `The true value now is likely ${amount(low)} to ${amount(high)} µg/m³. ` : "";
  return element("p", { class: "faint" }, `${range}The correction rests on ${value.basis}. ${value.learning}`);
}

function eventList(series, choice) {
  const item = ({ time, words, is_trouble: isTrouble }) => element("li", { "data-key": `${time} ${words}` },
    element("a", { href: link({ ...choice, span: "hour", at: time }) }, moment(time)), " ",
    element("span", { class: isTrouble && "reason" }, words));
  return element("section", { class: "panel", "data-key": "events" }, element("h3", {}, "What happened"),
    series.events.length ? element("ul", {}, series.events.map(item)) : element("p", {}, "Nothing of note in this period."));
}

function history(node, choice, { series, error }, width) {
  if (error) return [element("p", { class: "notice" }, `The history cannot be shown: ${error}`)];
  if (!series) return [element("p", { class: "panel loading" }, "Loading…")];
  const panels = Object.entries(series.targets).map(([target, ofTarget]) =>
    element("section", { class: "panel", "data-key": target },
      chart(series, target, ofTarget, choice, width - PANEL_PADDING),
      trust(node.values.find((value) => value.target === target), node)));
  const none = element("p", { class: "panel" }, `No values from ${moment(series.start)} to ${moment(series.end)}.`);
  return [...(panels.length ? panels : [none]), eventList(series, choice)];
}

function elsewhere(node) {
  return [
    element("p", { class: "panel" }, `Its charts are on the page of gateway ${node.gateway}, which keeps its history.`),
    ...node.values.map((value) => value.basis && element("section", { class: "panel" }, element("h3", {}, value.label), trust(value, node))),
  ];
}

export function detail(node, choice, past, now, width) {
  if (!node) {
    return [element("h2", { tabindex: -1 }, `There is no node “${choice.node}” here`), element("p", {}, "Choose one of those above.")];
  }
  const backToNodes = () => document.querySelector(".card[aria-current]").focus();
  return [
    element("div", { class: "bar" }, element("h2", { tabindex: -1 }, node.title), element("button", { onclick: backToNodes }, "↑ All nodes")),
    node.visits.length > 0 && element("div", { class: "trouble", "data-key": "visits" }, node.visits.map(problem)),
    node.checks.length > 0 && element("div", { class: "notice", "data-key": "checks" }, node.checks.map(problem)),
    !node.gateway && timeControls(choice, past.series, now),
    ...(node.gateway ? elsewhere(node) : history(node, choice, past, width)),
    node.reading && technicalDetails(node),
  ];
}
