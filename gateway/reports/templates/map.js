const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const { grid, time } = data;
const LABELS = { pm25: "PM2.5", pm10: "PM10" };
const MASKED = 65535, KM_A_DEGREE = 111.195, INK = "#1d232a";
// One scale for every hour and page, so that a colour always means the same air. Lightness falls along it.
const EDGES = [3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100, 125, 150, 200, 300];
const FIXED = shades([[232, 247, 240], [196, 232, 190], [246, 232, 140], [250, 180, 85], [232, 108, 66], [180, 45, 85], [108, 28, 105], [42, 18, 66]]);
// Fitted to one hour the scale is blue, or the least bad part of a smog would look green and clean.
const FITTED = shades([[222, 234, 246], [140, 184, 220], [58, 122, 184], [16, 48, 110]]);

function shades(ramp) {
  return Array.from({ length: EDGES.length + 1 }, (_, band) => {
    const along = (band / EDGES.length) * (ramp.length - 1), stop = Math.min(Math.floor(along), ramp.length - 2);
    return ramp[stop].map((from, channel) => Math.round(from + (ramp[stop + 1][channel] - from) * (along - stop)));
  });
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint16Array(await new Response(stream).arrayBuffer());
}
for (const { values } of [data, data.stations, data.nodes]) {
  for (const name in values) values[name] = await unpack(values[name]);
}

const canvas = $("#map"), pen = canvas.getContext("2d");
const squeeze = Math.cos(((grid.south + grid.north) / 2) * (Math.PI / 180));
const view = { lon: 0, lat: 0, zoom: 1 };
let pollutant = Object.keys(data.values)[0], hour = time.length - 1, edges = EDGES, colours = FIXED, pointer, player, waiting;

const pixelsADegree = () => view.zoom * Math.min(
  canvas.clientWidth / ((grid.east - grid.west) * squeeze), canvas.clientHeight / (grid.north - grid.south));
function projection() {
  const scale = pixelsADegree(), middleX = canvas.clientWidth / 2, middleY = canvas.clientHeight / 2;
  return {
    toScreen: ([lon, lat]) => [middleX + (lon - view.lon) * squeeze * scale, middleY - (lat - view.lat) * scale],
    toPlace: ([x, y]) => [view.lon + (x - middleX) / squeeze / scale, view.lat - (y - middleY) / scale],
  };
}
const toCell = ([lon, lat]) => [
  ((lon - grid.west) / (grid.east - grid.west)) * grid.columns, ((grid.north - lat) / (grid.north - grid.south)) * grid.rows];
function frame({ values }, at = hour) {
  const size = values[pollutant].length / time.length;
  return values[pollutant].subarray(at * size, (at + 1) * size);
}
function bandOf(tenths) {
  let band = 0;
  while (band < edges.length && tenths >= edges[band] * 10) band++;
  return band;
}
const amount = (tenths) => (tenths / 10).toFixed(tenths < 100 ? 1 : 0);
const stamp = (moment, more) => new Date(moment).toLocaleString(undefined, {
  day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...more });

function summary(cells) {
  let low = Infinity, high = -Infinity, total = 0, count = 0;
  for (const tenths of cells) {
    if (tenths !== MASKED) low = Math.min(low, tenths), high = Math.max(high, tenths), total += tenths, count++;
  }
  return count ? { low, high, mean: total / count } : null;
}
const summaries = {};
const hourly = () => (summaries[pollutant] ??= time.map((_, at) => summary(frame(data, at))));

// Between the centres of four cells; beside the mask, the one cell's own value.
function valueAt(cells, column, row) {
  if (!(column >= 0 && row >= 0 && column < grid.columns && row < grid.rows)) return MASKED;
  const own = cells[Math.floor(row) * grid.columns + Math.floor(column)];
  const x = Math.max(column - 0.5, 0), y = Math.max(row - 0.5, 0), left = Math.floor(x), top = Math.floor(y);
  const first = top * grid.columns + left, right = left + 1 < grid.columns ? 1 : 0, down = top + 1 < grid.rows ? grid.columns : 0;
  const a = cells[first], b = cells[first + right], c = cells[first + down], d = cells[first + right + down];
  if (Math.max(a, b, c, d) === MASKED) return own;
  const upper = a + (b - a) * (x - left), lower = c + (d - c) * (x - left);
  return upper + (lower - upper) * (y - top);
}

function drawField({ toPlace }) {
  const { width, height } = canvas, image = pen.createImageData(width, height), cells = frame(data);
  const [left, top] = toCell(toPlace([0, 0])), [right, bottom] = toCell(toPlace([canvas.clientWidth, canvas.clientHeight]));
  const pixels = new Uint32Array(image.data.buffer), inks = new Uint32Array(Uint8Array.from(colours.flatMap((rgb) => [...rgb, 255])).buffer);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const tenths = valueAt(cells, left + ((right - left) * (x + 0.5)) / width, top + ((bottom - top) * (y + 0.5)) / height);
      if (tenths !== MASKED) pixels[y * width + x] = inks[bandOf(tenths)];
    }
  }
  pen.putImageData(image, 0, 0);
}

function drawRoads({ toScreen }) {
  pen.strokeStyle = "#1d232a55";
  for (let grade = 1; grade <= 5; grade++) {
    pen.beginPath();
    for (const [own, line] of data.roads) {
      if (own === grade) line.forEach((place, at) => pen[at ? "lineTo" : "moveTo"](...toScreen(place)));
    }
    pen.lineWidth = 0.45 * grade;
    pen.stroke();
  }
}

function drawSources(sources, size, { toScreen }) {
  const values = frame(sources);
  // Where markers overlap the highest reading is on top, and a silent one at the bottom.
  const order = [...values.keys()].sort((a, b) => (values[a] + 1) % (MASKED + 1) - (values[b] + 1) % (MASKED + 1));
  order.forEach((at) => {
    const [x, y] = toScreen(sources.places[at]), silent = values[at] === MASKED, half = silent ? size * 0.45 : size;
    pen.beginPath();
    if (sources === data.stations) pen.rect(x - half, y - half, 2 * half, 2 * half);
    else pen.arc(x, y, half, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 3.5, fillStyle: `rgb(${colours[bandOf(values[at])]})` });
    if (silent) pen.fillStyle = "#dfe3e8";
    else pen.stroke();
    pen.fill();
    Object.assign(pen, { strokeStyle: silent ? "#6b7580" : INK, lineWidth: 1.2 });
    pen.stroke();
  });
}

// A label that would cover another is left out; zooming in makes room for it.
function drawLabels({ toScreen }) {
  const taken = [];
  const roomy = canvas.clientWidth * view.zoom;
  for (const sources of roomy > 2000 ? [data.stations, data.nodes] : [data.stations]) {
    const values = frame(sources);
    sources.places.forEach((place, at) => {
      const text = (roomy > 2000 && sources === data.stations ? sources.names[at] + " " : "") + amount(values[at]);
      const [x, y] = toScreen(place), width = pen.measureText(text).width + 12;
      if (values[at] === MASKED || taken.some(([u, v, w]) => x < u + w && u < x + width && Math.abs(y - v) < 15)) return;
      taken.push([x, y, width]);
      label(text, x + 11, y + 4);
    });
  }
}

function label(text, x, y) {
  Object.assign(pen, { strokeStyle: "#ffffffe0", lineWidth: 3, lineJoin: "round", fillStyle: INK });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function drawScaleBar() {
  const pixelsAKm = pixelsADegree() / KM_A_DEGREE, decade = 10 ** Math.floor(Math.log10(120 / pixelsAKm));
  const km = decade * ([5, 2].find((step) => step * decade * pixelsAKm <= 120) ?? 1), y = canvas.clientHeight - 14;
  label(`${km < 1 ? Math.round(km * 1000) + " m" : km + " km"}   ↑ N`, 12, y - 6);
  pen.strokeRect(12, y, km * pixelsAKm, 3);
  pen.fillRect(12, y, km * pixelsAKm, 3);
}

function drawTrend() {
  const trend = $("#trend"), means = hourly().map((each) => each?.mean ?? 0), top = means.reduce((a, b) => Math.max(a, b), 1);
  trend.width = trend.clientWidth * devicePixelRatio, trend.height = trend.clientHeight * devicePixelRatio;
  const bars = trend.getContext("2d"), step = trend.width / (time.length - 1), width = Math.min(Math.max(step * 0.8, 1), 24);
  means.forEach((mean, at) => {
    bars.fillStyle = at === hour ? INK : "#c3cad2";
    bars.fillRect(at * step - width / 2, trend.height * (1 - mean / top), width, trend.height);
  });
}

function showScale() {
  const range = $("#stretch").checked && hourly()[hour];
  const span = range && Math.max(range.high - range.low, 10);
  edges = range ? EDGES.map((_, at) => (range.low + (span * (at + 1)) / colours.length) / 10) : EDGES;
  colours = range ? FITTED : FIXED;
  const every = range ? 3 : $("#scale").clientWidth < 520 ? 2 : 1;
  $("#scale").replaceChildren(...colours.map((rgb, band) => {
    const swatch = document.createElement("span"), tick = swatch.appendChild(document.createElement("i"));
    swatch.style.borderColor = `rgb(${rgb})`;
    if (band && (band - 1) % every === 0) tick.textContent = range ? edges[band - 1].toFixed(span < 100 ? 1 : 0) : edges[band - 1];
    return swatch;
  }));
}

function describe() {
  const { toScreen, toPlace } = projection(), range = hourly()[hour];
  if (!pointer) return range ? [`${amount(range.low)} to ${amount(range.high)} µg/m³`, "Point or tap for a place's value"] : ["Too little data", "in this hour"];
  const markers = [[data.stations, "station"], [data.nodes, "node"]].flatMap(([sources, kind]) => sources.places.map((place, at) => {
    const [x, y] = toScreen(place), tenths = frame(sources)[at];
    // Of two markers on one spot, the one that reports is the one on view.
    return { away: Math.hypot(x - pointer[0], y - pointer[1]) + (tenths === MASKED ? 4 : 0), name: `${kind} ${sources.names[at]}`, tenths };
  }));
  const [marker] = markers.filter(({ away }) => away < 10).sort((a, b) => a.away - b.away);
  if (marker) return marker.tenths === MASKED ? ["No reading", `from ${marker.name}`] : [`${amount(marker.tenths)} µg/m³`, `read by ${marker.name}`];
  const [lon, lat] = toPlace(pointer), tenths = valueAt(frame(data), ...toCell([lon, lat]));
  const where = `at ${lat.toFixed(4)}, ${(((lon + 540) % 360) - 180).toFixed(4)}`;
  return tenths === MASKED ? ["No estimate", where] : [`${amount(tenths)} µg/m³`, `estimated ${where}`];
}

function showReadout() {
  [$("#readout b").textContent, $("#readout span").textContent] = describe();
}

function draw() {
  waiting = false;
  $("#title").textContent = canvas.ariaLabel = `Estimated ${LABELS[pollutant]}`;
  $("#when").textContent = $("#hour").ariaValueText = "Hour from " + stamp(time[hour], { year: "numeric", timeZoneName: "short" });
  $("#hour").value = hour;
  for (const button of $("#pollutants").children) button.ariaPressed = button.value === pollutant;
  showScale();
  const density = Math.min(devicePixelRatio, 2), project = projection();
  canvas.width = Math.max(canvas.clientWidth * density, 1), canvas.height = Math.max(canvas.clientHeight * density, 1);
  drawField(project);
  pen.scale(density, density);
  pen.font = "600 12px system-ui, sans-serif";
  const size = Math.min(Math.max((canvas.clientWidth * view.zoom) / 150, 3.5), 5.5);
  drawRoads(project);
  drawSources(data.nodes, size, project);
  drawSources(data.stations, size + 1.5, project);
  drawLabels(project);
  drawScaleBar();
  drawTrend();
  showReadout();
}

function redraw() {
  if (!waiting) waiting = requestAnimationFrame(draw);
}

function showAll() {
  Object.assign(view, { lon: (grid.west + grid.east) / 2, lat: (grid.south + grid.north) / 2, zoom: 1 });
  redraw();
}

// Zooms, and brings the place that was under one pixel under another.
function move(from, to, factor) {
  const [lon, lat] = projection().toPlace(from);
  view.zoom = Math.min(Math.max(view.zoom * factor, 1), 200);
  const [nowLon, nowLat] = projection().toPlace(to);
  view.lon = Math.min(Math.max(view.lon + lon - nowLon, grid.west), grid.east);
  view.lat = Math.min(Math.max(view.lat + lat - nowLat, grid.south), grid.north);
  redraw();
}

const touches = new Map(), spot = (event) => [event.offsetX, event.offsetY];
const middle = () => [canvas.clientWidth / 2, canvas.clientHeight / 2];
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  touches.set(event.pointerId, (pointer = spot(event)));
  showReadout();
};
canvas.onpointermove = (event) => {
  const before = touches.get(event.pointerId), other = [...touches.values()].find((each) => each !== before);
  pointer = spot(event);
  if (!before) return showReadout();
  touches.set(event.pointerId, pointer);
  const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
  if (other) move(other, other, apart(pointer) / apart(before));
  else move(before, pointer, 1);
};
canvas.onpointerup = canvas.onpointercancel = (event) => touches.delete(event.pointerId);
canvas.onmouseleave = () => { pointer = null; showReadout(); };
canvas.onwheel = (event) => { event.preventDefault(); move(spot(event), spot(event), event.deltaY < 0 ? 1.2 : 1 / 1.2); };
$("#in").onclick = () => move(middle(), middle(), 1.8);
$("#out").onclick = () => move(middle(), middle(), 1 / 1.8);
$("#all").onclick = showAll;
$("#stretch").onchange = redraw;
$("#hour").oninput = (event) => { hour = event.target.valueAsNumber; redraw(); };
$("#play").onclick = () => {
  player = player ? clearInterval(player) : setInterval(() => { hour = (hour + 1) % time.length; redraw(); }, 400);
  $("#play").textContent = player ? "Pause" : "Play";
};

for (const name in data.values) {
  const button = Object.assign(document.createElement("button"), { value: name, textContent: LABELS[name] });
  button.onclick = () => { pollutant = name; redraw(); };
  $("#pollutants").append(button);
}
$("#hour").max = time.length - 1;
$("#timeline").hidden = time.length === 1;
[$("#span").firstChild.textContent, $("#span").lastChild.textContent] = [stamp(time[0]), stamp(time.at(-1))];
$("#note").textContent = `Markers are readings; the rest is a model's estimate, up to ${data.radius} km from one. A fire or a busy road between markers may not show.`;
new ResizeObserver(redraw).observe($("main"));
showAll();
