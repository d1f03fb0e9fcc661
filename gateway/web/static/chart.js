// One pollutant's chart. A point stands for one reading or for several: then it has their mean and their range.
import { element, shape } from "./dom.js";
import { CLOCK, DATE, DAY, HOUR, MINUTE, amount, lengthWords, moment } from "./format.js";
import { SPANS, link } from "./address.js";

const HEIGHT = 236;
const TOP = 8;
const BOTTOM = 190;
const LEFT = 46;
const GRID_LINES = 4;
const TICK_PIXELS = 70;
const TIME_STEPS = [MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
  DAY, 2 * DAY, 7 * DAY, 14 * DAY, 61 * DAY, 122 * DAY];

// What the viewer has done to the charts. It outlasts a refresh.
const cursors = new Map(); // by target: the time that is read out
let showsWorkings = false;

export const forgetCursors = () => cursors.clear();

function changed() {
  dispatchEvent(new Event("chartchange"));
}

function valueAxis(numbers, fromZero) {
  const present = numbers.filter((number) => number !== null);
  const least = fromZero || !present.length ? 0 : Math.min(...present);
  const most = Math.max(least, ...present);
  const power = 10 ** Math.floor(Math.log10((most - least || 1) / GRID_LINES));
  const fits = (step) => (Math.floor(least / step) + GRID_LINES) * step >= most;
  const step = [1, 2, 2.5, 5, 10, 20].map((factor) => factor * power).find(fits);
  const bottom = Math.floor(least / step) * step;
  return {
    top: bottom + GRID_LINES * step,
    label: (line) => String(+(bottom + line * step).toPrecision(6)),
    y: (number) => +(BOTTOM - ((number - bottom) / (GRID_LINES * step)) * (BOTTOM - TOP)).toFixed(1),
  };
}

// Ticks fall on the viewer's own clock, across a change of daylight saving too.
function timeTicks({ start, end }, room) {
  const step = TIME_STEPS.find((length) => (end - start) / length < room / TICK_PIXELS) ?? TIME_STEPS.at(-1);
  const offset = (time) => new Date(time).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let wall = Math.ceil((start - offset(start)) / step) * step; wall + offset(wall) < end; wall += step) {
    const time = wall + offset(wall);
    ticks.push({ time, text: new Date(time).toLocaleString([], wall % DAY ? CLOCK : DATE) });
  }
  return ticks;
}

// Runs without a gap, so that no line is drawn where there was no reading. A slow node's usual pause is no gap.
function runs(points, step) {
  const pauses = points.slice(1).map((point, at) => point.time - points[at].time).sort((a, b) => a - b);
  const usual = Math.max(Math.min(pauses[pauses.length >> 1] ?? 0, 15 * MINUTE), step);
  const found = [];
  points.forEach((point, at) => {
    if (at && point.time - points[at - 1].time <= 1.5 * usual) found.at(-1).push(point);
    else found.push([point]);
  });
  return found;
}

class Drawing {
  constructor(series, points, rawHasOwnAxis, width) {
    Object.assign(this, { series, points, rawHasOwnAxis, width });
    this.valid = points.filter((point) => point.most !== null);
    this.right = width - (rawHasOwnAxis && showsWorkings ? LEFT : 8);
    const heights = this.valid.map((point) => point.most);
    if (showsWorkings) heights.push(...points.flatMap((point) => [point.high, rawHasOwnAxis ? null : point.raw]));
    this.axis = valueAxis(heights, true);
    this.rawAxis = rawHasOwnAxis ? valueAxis(points.map((point) => point.raw), false) : this.axis;
  }

  x(time) {
    const { start, end } = this.series;
    const share = Math.min(Math.max((time - start) / (end - start), 0), 1);
    return +(LEFT + share * (this.right - LEFT)).toFixed(1);
  }

  middle(point) {
    return this.x(point.time + this.series.step / 2);
  }

  trace(run, column, axis = this.axis) {
    return run.map((point) => `${this.middle(point)},${axis.y(point[column])}`).join("L");
  }

  line(key, points, column, axis) {
    const traces = runs(points, this.series.step).map((run) => `M${this.trace(run, column, axis)}h.1`);
    return shape("path", { class: `line key-${key}`, d: traces.join("") });
  }

  band(key, lower, upper) {
    const outlines = runs(this.valid, this.series.step).map((run) => `M${this.trace(run, upper)}L${this.trace([...run].reverse(), lower)}Z`);
    return shape("path", { class: `band key-${key}`, d: outlines.join("") });
  }

  strip(key, y, holds) {
    const boxes = this.points.filter(holds).map(({ time }) => `M${this.x(time)},${y}H${this.x(time + this.series.step) + 0.5}v6H${this.x(time)}Z`);
    return shape("path", { class: `area key-${key}`, d: boxes.join("") });
  }

  frame(categoryTops) {
    const parts = [];
    for (let line = 0; line <= GRID_LINES; line++) {
      const y = BOTTOM - (line * (BOTTOM - TOP)) / GRID_LINES;
      parts.push(shape("line", { class: "rule", x1: LEFT, x2: this.right, y1: y, y2: y }));
      parts.push(shape("text", { x: LEFT - 10, y: y + 4, "text-anchor": "end" }, this.axis.label(line)));
      if (this.rawHasOwnAxis && showsWorkings) parts.push(shape("text", { x: this.right + 6, y: y + 4 }, this.rawAxis.label(line)));
    }
    for (const { time, text } of timeTicks(this.series, this.right - LEFT)) {
      parts.push(shape("text", { x: this.x(time), y: HEIGHT - 6, "text-anchor": this.x(time) > this.width - 24 ? "end" : "middle" }, text));
    }
    // The axis wears the colours of the air's categories, each painted over the one above it.
    const tops = categoryTops.length ? [...categoryTops, Infinity] : [];
    tops.forEach((top, category) => {
      const y = this.axis.y(Math.min(top, this.axis.top));
      parts.unshift(shape("rect", { class: `air-${category + 1}`, x: LEFT - 6, width: 6, y, height: BOTTOM - y }));
    });
    return shape("g", {}, parts);
  }

  workings() {
    return shape("g", {},
      this.band("interval", "low", "high"),
      this.line("raw", this.points.filter((point) => point.raw !== null), "raw", this.rawAxis),
      this.strip("white", 203, (point) => point.by_white > 0),
      this.strip("watch", 211, (point) => point.drift === 1),
      this.strip("drifted", 211, (point) => point.drift === 2));
  }

  values() {
    return shape("g", {},
      this.series.has_means && this.band("range", "least", "most"),
      this.line("value", this.valid, "value"),
      this.strip("invalid", 195, (point) => point.most === null));
  }

  cursor(point) {
    const x = this.middle(point);
    return shape("line", { class: "cursor", x1: x, x2: x, y1: TOP, y2: BOTTOM });
  }
}

function readout(point, { step, has_means: hasMeans }) {
  const when = moment(point.time);
  let text = `${when}: no valid value`;
  if (point.most !== null && hasMeans) {
    text = `${lengthWords(step)} from ${when}: mean ${amount(point.value)}, lowest ${amount(point.least)}, highest ${amount(point.most)} µg/m³`;
  } else if (point.most !== null) {
    text = `${when}: ${amount(point.value)} µg/m³ (likely ${amount(point.low)} to ${amount(point.high)})`;
  }
  return showsWorkings ? `${text}; raw ${point.raw ?? "missing"}` : text;
}

function legend(series, points, rawWords) {
  const keys = series.has_means ? { value: `mean of ${lengthWords(series.step)}`, range: "lowest to highest reading" } : { value: "readings" };
  if (points.some((point) => point.most === null)) keys.invalid = "no valid value";
  if (showsWorkings) {
    Object.assign(keys, {
      interval: "90 % interval of the true value",
      raw: rawWords,
      white: "the fallback formula (white box) served",
      watch: "unusual conditions (watch)",
      drifted: "outside its calibration (drifted)",
    });
  }
  const toggle = element("button", {
    "class": "plain",
    "aria-pressed": String(showsWorkings),
    "onclick": () => {
      showsWorkings = !showsWorkings;
      changed();
    },
  }, "Show the workings");
  return element("p", { class: "legend" }, Object.entries(keys).map(([key, text]) => element("span", { class: `key-${key}` }, text)), toggle);
}

const nearest = (points, distance) => points.reduce((best, point) => (distance(point) < distance(best) ? point : best));

export function chart(series, target, { label, raw_field: rawField, category_tops: tops, points: rows, peak }, choice, width) {
  const points = rows.map((row) => Object.fromEntries(series.columns.map((name, at) => [name, row[at]])));
  const rawHasOwnAxis = !target.startsWith("pm");
  const drawing = new Drawing(series, points, rawHasOwnAxis, width);
  const cursorTime = cursors.get(target) ?? choice.at;
  const pointed = cursorTime === null ? null : nearest(points, (point) => Math.abs(point.time + series.step / 2 - 1 - cursorTime));
  const spanNames = Object.keys(SPANS);
  const closerSpan = spanNames[spanNames.indexOf(choice.span) - 1];
  const closer = pointed && closerSpan && link({ ...choice, span: closerSpan, at: pointed.time + series.step / 2 });

  function pointAt(point) {
    if (point === pointed) return;
    cursors.set(target, point.time + series.step / 2);
    changed();
  }
  function follow(event) {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    pointAt(nearest(points, (point) => Math.abs(drawing.middle(point) - x)));
  }
  function onKey(event) {
    const at = pointed ? points.indexOf(pointed) : points.length;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: points.length }[event.key];
    if (event.key === "Enter" && closer) location.assign(closer);
    if (to === undefined) return;
    event.preventDefault();
    pointAt(points[Math.min(Math.max(to, 0), points.length - 1)]);
  }

  const svg = shape("svg", {
    width,
    "height": HEIGHT,
    "tabindex": 0,
    "role": "application",
    "aria-label": `${label} over time. The arrow keys read the values, and Enter looks closer.`,
    "onpointermove": follow,
    "onpointerdown": follow,
    "ondblclick": () => closer && location.assign(closer),
    "onkeydown": onKey,
  }, drawing.frame(tops), showsWorkings && drawing.workings(), drawing.values(), pointed && drawing.cursor(pointed));
  const peakLink = peak && element("a", { class: "peak", href: link({ ...choice, span: "hour", at: peak.time }) },
    `Highest: ${amount(peak.value)} on ${moment(peak.time)}`);
  return [
    element("div", { class: "bar" }, element("h3", {}, `${label}, µg/m³`), peakLink),
    svg,
    element("p", { class: "readout" },
      element("span", { role: "status" }, pointed ? readout(pointed, series) : "Point at the chart, or tap it, to read a value."),
      closer && element("a", { href: closer }, "Look closer")),
    legend(series, points, `uncorrected ${rawField ?? ""}${rawHasOwnAxis ? ", right axis" : ""}`),
  ];
}
