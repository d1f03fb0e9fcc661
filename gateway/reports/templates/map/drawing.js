// What goes on the canvases, from the bottom up.
const INK = "#1d232a";
const OVER_STREETS = 0.6; // how opaque the estimates are, so that the street map shows through
const ROOMY_PIXELS = 2000; // a map this wide has room for names
const fieldCanvas = document.createElement("canvas");

function drawField(pen, { width, height, toPlace }, palette) {
  fieldCanvas.width = Math.max(width, 1);
  fieldCanvas.height = Math.max(height, 1);
  const image = new ImageData(fieldCanvas.width, fieldCanvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  const inks = new Uint32Array(Uint8Array.from(palette.colours.flatMap((rgb) => [...rgb, 255])).buffer);
  const cells = frame("estimate");
  const columns = Float64Array.from({ length: width }, (_, x) => columnOf(toPlace([x + 0.5, 0])[0]));
  for (let y = 0; y < height; y++) {
    const row = rowOf(toPlace([0, y + 0.5])[1]);
    for (let x = 0; x < width; x++) {
      const tenths = interpolated(cells, columns[x], row);
      if (tenths !== MASKED) pixels[y * width + x] = inks[bandOf(palette, tenths / 10)];
    }
  }
  fieldCanvas.getContext("2d").putImageData(image, 0, 0);
  pen.globalAlpha = $("#streets").checked ? OVER_STREETS : 1;
  pen.drawImage(fieldCanvas, 0, 0);
  pen.globalAlpha = 1;
}

// A dark line on a light one shows on every colour.
function drawRoads(pen, { toScreen }) {
  for (let grade = 1; grade <= 5; grade++) {
    pen.beginPath();
    for (const road of data.roads.filter((each) => each.grade === grade)) {
      pen.moveTo(...toScreen(road.line[0]));
      for (const place of road.line) pen.lineTo(...toScreen(place));
    }
    stroke(pen, "#ffffff70", 0.45 * grade + 1.2);
    stroke(pen, "#1d232a80", 0.45 * grade);
  }
}

function stroke(pen, colour, width) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

function fillOutlined(pen, colour) {
  stroke(pen, "#fff", 3.5);
  pen.fillStyle = colour;
  pen.fill();
  stroke(pen, INK, 1.2);
}

function drawMarker(pen, marker, [x, y], size, palette) {
  pen.beginPath();
  if (marker.state === NODE_STATE.broken) {
    for (const side of [-size, size]) {
      pen.moveTo(x - size, y - side);
      pen.lineTo(x + size, y + side);
    }
    stroke(pen, "#fff", 5.5);
    stroke(pen, INK, 2.2);
    return;
  }
  const half = marker.value === null ? size * 0.45 : size;
  if (marker.kind === "station") pen.rect(x - half - 1, y - half - 1, 2 * half + 2, 2 * half + 2);
  else pen.arc(x, y, half, 0, 2 * Math.PI);
  if (marker.value === null) {
    pen.fillStyle = "#dfe3e8";
    pen.fill();
    stroke(pen, "#6b7580", 1.2);
  } else {
    fillOutlined(pen, colourOf(palette, marker.value));
  }
}

function drawMarkers(pen, { width, toScreen }, palette) {
  const size = clamp((width * view.zoom) / 150, 4, 6);
  const highestOnTop = markers().sort((a, b) => (a.value ?? -1) - (b.value ?? -1));
  for (const marker of highestOnTop) drawMarker(pen, marker, toScreen(marker.place), size, palette);
}

function markerLabel({ kind, name, value, state }, isRoomy) {
  if (state === NODE_STATE.broken) return "broken";
  if (state === NODE_STATE.unconfirmed) return `${amount(value)}?`;
  if (value === null) return "";
  if (isRoomy) return `${name} ${amount(value)}`;
  return kind === "station" ? amount(value) : "";
}

// A label that would cover another is left out; zooming in makes room for it.
function drawLabels(pen, { width, height, toScreen }) {
  const taken = [];
  function place(text, [x, y]) {
    if (!text || x < 0 || y < 0 || x > width || y > height) return false;
    const length = pen.measureText(text).width + 14;
    if (taken.some((other) => x < other.x + other.length && other.x < x + length && Math.abs(y - other.y) < 16)) return false;
    taken.push({ x, y, length });
    label(pen, text, x + 11, y + 4);
    return true;
  }
  const isRoomy = width * view.zoom > ROOMY_PIXELS;
  for (const marker of markers().sort((a, b) => b.state - a.state)) place(markerLabel(marker, isRoomy), toScreen(marker.place));
  if ($("#streets").checked) return;
  pen.font = "italic 12px system-ui, sans-serif";
  const named = new Set();
  const leastGrade = isRoomy ? 1 : 3;
  for (const { street, line } of data.roads.filter((road) => road.grade >= leastGrade).sort((a, b) => b.grade - a.grade)) {
    if (!named.has(street) && place(street, toScreen(middleOf(line)))) named.add(street);
  }
}

function middleOf(line) {
  const before = line[Math.floor((line.length - 1) / 2)];
  const after = line[Math.ceil((line.length - 1) / 2)];
  return [(before[0] + after[0]) / 2, (before[1] + after[1]) / 2];
}

function label(pen, text, x, y) {
  Object.assign(pen, { strokeStyle: "#ffffffe0", lineWidth: 3.5, lineJoin: "round", fillStyle: INK });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function drawHighest(pen, [x, y]) {
  pen.beginPath();
  pen.moveTo(x, y - 7);
  pen.lineTo(x + 7, y - 20);
  pen.lineTo(x - 7, y - 20);
  pen.closePath();
  fillOutlined(pen, INK);
}

function drawPin(pen, [x, y]) {
  pen.beginPath();
  pen.moveTo(x, y);
  pen.arc(x, y - 19, 9, 0.8 * Math.PI, 0.2 * Math.PI);
  pen.closePath();
  fillOutlined(pen, "#0b63ce");
}

function drawCrosshair(pen, x, y) {
  pen.beginPath();
  pen.moveTo(x - 12, y);
  pen.lineTo(x + 12, y);
  pen.moveTo(x, y - 12);
  pen.lineTo(x, y + 12);
  stroke(pen, "#fff", 4);
  stroke(pen, INK, 1.5);
}

function drawScaleBar(pen, { height, scale }) {
  const longest = 120;
  const lat = fromWorld([view.x, view.y])[1];
  const pixelsAKm = scale / (EQUATOR_KM * Math.cos(radians(lat)));
  const decade = 10 ** Math.floor(Math.log10(longest / pixelsAKm));
  const km = decade * ([5, 2].find((step) => step * decade * pixelsAKm <= longest) ?? 1);
  label(pen, `${distanceText(km)}   ↑ N`, 12, height - 20);
  pen.strokeRect(12, height - 14, km * pixelsAKm, 3);
  pen.fillRect(12, height - 14, km * pixelsAKm, 3);
}

function drawMap(palette) {
  const pen = canvas.getContext("2d");
  const project = projection();
  const density = Math.min(devicePixelRatio, 2);
  canvas.width = Math.max(project.width * density, 1);
  canvas.height = Math.max(project.height * density, 1);
  pen.scale(density, density);
  pen.font = "600 12px system-ui, sans-serif";
  if ($("#streets").checked) drawStreetMap(pen, project);
  drawField(pen, project, palette);
  if (!$("#streets").checked) drawRoads(pen, project);
  const summary = hourly()[shown.hour];
  drawMarkers(pen, project, palette);
  if (summary) drawHighest(pen, project.toScreen(summary.place));
  drawScaleBar(pen, project);
  drawLabels(pen, project);
  if (shown.pin) drawPin(pen, project.toScreen(shown.pin));
  if (canvas.matches(":focus-visible")) drawCrosshair(pen, project.width / 2, project.height / 2);
}

// The pinned spot hour by hour, or else the mean of the map.
function drawTrend() {
  const values = hourly().map((summary, hour) => {
    if (!shown.pin) return summary?.mean ?? 0;
    const tenths = valueAt("estimate", shown.pin, hour);
    return tenths === MASKED ? 0 : tenths / 10;
  });
  const top = values.reduce((a, b) => Math.max(a, b), 1);
  const trend = $("#trend");
  trend.width = trend.clientWidth * devicePixelRatio;
  trend.height = trend.clientHeight * devicePixelRatio;
  const pen = trend.getContext("2d");
  const palette = fixedPalette();
  const step = trend.width / (time.length - 1);
  const width = clamp(step * 0.8, 1, 24);
  values.forEach((value, hour) => {
    pen.fillStyle = hour === shown.hour ? INK : colourOf(palette, value);
    pen.fillRect(hour * step - width / 2, trend.height * (1 - value / top), width, trend.height);
  });
  $("#trend-caption").textContent = `${shown.pin ? "The pinned spot" : "The mean"} by hour, up to ${amount(top)} µg/m³`;
}
