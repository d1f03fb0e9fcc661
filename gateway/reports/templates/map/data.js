// The numbers in the page, and which of them are on view. A place is [longitude, latitude].
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const { grid, time } = data;
const MASKED = 65535;
const NODE_STATE = { trusted: 0, unconfirmed: 1, broken: 2 };
const shown = { pollutant: Object.keys(data.layers)[0], hour: time.length - 1, pin: null, pointer: null };

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const words = new Uint16Array(await new Response(stream).arrayBuffer());
  for (let at = 1; at < words.length; at++) words[at] += words[at - 1];
  return words;
}

for (const layers of Object.values(data.layers)) {
  for (const name in layers) layers[name] = await unpack(layers[name]);
}

// One hour of a layer of the chosen pollutant.
function frame(layer, hour = shown.hour) {
  const words = data.layers[shown.pollutant][layer];
  const size = words.length / time.length;
  return words.subarray(hour * size, (hour + 1) * size);
}

const columnOf = (lon) => ((lon - grid.west) / (grid.east - grid.west)) * grid.columns;
const rowOf = (lat) => ((grid.north - lat) / (grid.north - grid.south)) * grid.rows;

function placeOfCell(cell) {
  const across = ((cell % grid.columns) + 0.5) / grid.columns;
  const down = (Math.floor(cell / grid.columns) + 0.5) / grid.rows;
  return [grid.west + across * (grid.east - grid.west), grid.north - down * (grid.north - grid.south)];
}

// Between the centres of four cells; beside the mask, the one cell's own value.
function interpolated(cells, column, row) {
  if (!(column >= 0 && row >= 0 && column < grid.columns && row < grid.rows)) return MASKED;
  const x = Math.max(column - 0.5, 0);
  const y = Math.max(row - 0.5, 0);
  const left = Math.floor(x);
  const top = Math.floor(y);
  const first = top * grid.columns + left;
  const right = left + 1 < grid.columns ? 1 : 0;
  const down = top + 1 < grid.rows ? grid.columns : 0;
  const upperLeft = cells[first];
  const upperRight = cells[first + right];
  const lowerLeft = cells[first + down];
  const lowerRight = cells[first + right + down];
  if (Math.max(upperLeft, upperRight, lowerLeft, lowerRight) === MASKED) {
    return cells[Math.floor(row) * grid.columns + Math.floor(column)];
  }
  const upper = upperLeft + (upperRight - upperLeft) * (x - left);
  const lower = lowerLeft + (lowerRight - lowerLeft) * (x - left);
  return upper + (lower - upper) * (y - top);
}

const valueAt = (layer, [lon, lat], hour = shown.hour) => interpolated(frame(layer, hour), columnOf(lon), rowOf(lat));

// In µg/m³; null for an hour without estimates.
function summarise(hour) {
  const cells = frame("estimate", hour);
  let lowest = Infinity;
  let highestCell = -1;
  let total = 0;
  let count = 0;
  for (let cell = 0; cell < cells.length; cell++) {
    if (cells[cell] === MASKED) continue;
    lowest = Math.min(lowest, cells[cell]);
    if (highestCell < 0 || cells[cell] > cells[highestCell]) highestCell = cell;
    total += cells[cell];
    count++;
  }
  if (!count) return null;
  const highest = cells[highestCell] / 10;
  return { hour, lowest: lowest / 10, highest, mean: total / count / 10, place: placeOfCell(highestCell) };
}

const summaries = {};
const hourly = () => (summaries[shown.pollutant] ??= time.map((_, hour) => summarise(hour)));
const worstHour = () => hourly().reduce((worst, each) => (each && !(worst?.highest >= each.highest) ? each : worst), null);

// The stations and nodes as they are in this hour. A silent one's value is null.
function markers() {
  const states = frame("nodeStates");
  return [["station", "stations"], ["node", "nodes"]].flatMap(([kind, layer]) => {
    const readings = frame(layer);
    return data[layer].map(({ name, place }, at) => ({
      kind,
      name,
      place,
      value: readings[at] === MASKED ? null : readings[at] / 10,
      state: kind === "node" ? states[at] : NODE_STATE.trusted,
    }));
  });
}
