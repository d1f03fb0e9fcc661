// What the page says. Text only ever enters it as text, never as markup.
const NEAR_PIXELS = 12; // a pointer this near to a marker is on it
const NEAR_STREET_KM = 0.3;

const amount = (value) => value.toFixed(value < 10 ? 1 : 0);
const distanceText = (km) => (km < 1 ? `${Math.round(km * 100) * 10} m` : `${+km.toFixed(1)} km`);
const withCategory = (value) => `${amount(value)} µg/m³, ${categoryOf(value)}`;

function stamp(hour, more) {
  const style = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...more };
  return new Date(time[hour]).toLocaleString(undefined, style);
}

function kmToLine(place, line) {
  const vertices = line.map((vertex) => kmFrom(place, vertex));
  return vertices.slice(1).reduce((least, [endX, endY], at) => {
    const [x, y] = vertices[at];
    const along = clamp(-(x * (endX - x) + y * (endY - y)) / ((endX - x) ** 2 + (endY - y) ** 2 || 1), 0, 1);
    return Math.min(least, Math.hypot(x + along * (endX - x), y + along * (endY - y)));
  }, Infinity);
}

function nearest(things, distanceOf) {
  const measured = things.map((thing) => ({ ...thing, distance: distanceOf(thing) }));
  return measured.reduce((best, thing) => (thing.distance < best.distance ? thing : best), { distance: Infinity });
}

// By a street if the roads have names, or else by the nearest marker.
function whereIs(place) {
  const road = nearest(data.roads.filter(({ street }) => street), ({ line }) => kmToLine(place, line));
  if (road.distance < NEAR_STREET_KM) return `near ${road.street}`;
  const marker = nearest([...data.stations, ...data.nodes], (each) => Math.hypot(...kmFrom(place, each.place)));
  if (marker.distance < 0.1) return `beside ${marker.name}`;
  const [east, north] = kmFrom(marker.place, place);
  const compass = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
  const direction = compass[(Math.round(Math.atan2(east, north) / (Math.PI / 4)) + 8) % 8];
  return `${distanceText(marker.distance)} ${direction} of ${marker.name}`;
}

function markerAt(pixel) {
  const { toScreen } = projection();
  const marker = nearest(markers(), ({ place, value }) => {
    const [x, y] = toScreen(place);
    // Of two markers on one spot, the one that reports is the one on view.
    return Math.hypot(x - pixel[0], y - pixel[1]) + (value === null ? 4 : 0);
  });
  return marker.distance < NEAR_PIXELS ? marker : null;
}

function describeMarker({ kind, name, value, state }) {
  if (value === null) return ["No reading", `from ${kind} ${name}`];
  if (state === NODE_STATE.broken) {
    const fate = data.screens ? "so the map leaves it out" : "and this kind of model still uses it";
    return ["Broken sensor", `Node ${name} says ${amount(value)} µg/m³. It has been far from its neighbours for too long, ${fate}.`];
  }
  if (state === NODE_STATE.unconfirmed) {
    return [`${amount(value)} µg/m³, unconfirmed`, `Node ${name} alone reads this: a very local source, or a fault.`];
  }
  return [withCategory(value), `read by ${kind} ${name}`];
}

function describePlace(place) {
  const tenths = valueAt("estimate", place);
  const lon = ((place[0] + 540) % 360) - 180;
  const where = `${whereIs(place)} (${place[1].toFixed(4)}, ${lon.toFixed(4)})`;
  if (tenths === MASKED) return ["No estimate", `Too little data ${where}`];
  const range = `${Math.floor(valueAt("low", place))} to ${Math.ceil(valueAt("high", place))}`;
  return [withCategory(tenths / 10), `Likely ${range}; estimated ${where}`];
}

function describeHour() {
  const summary = hourly()[shown.hour];
  if (!summary) return ["Too little data", "in this hour"];
  const categories = new Set([summary.lowest, summary.highest].map(categoryOf));
  return [
    `${amount(summary.lowest)} to ${amount(summary.highest)} µg/m³, ${[...categories].join(" to ")}`,
    `Highest ${whereIs(summary.place)}. Tap a spot to pin it.`,
  ];
}

function describe() {
  if (shown.pointer) {
    const marker = markerAt(shown.pointer);
    if (marker) return describeMarker(marker);
  }
  if (shown.pin) {
    const marker = markers().find(({ place }) => place[0] === shown.pin[0] && place[1] === shown.pin[1]);
    return marker ? describeMarker(marker) : describePlace(shown.pin);
  }
  return shown.pointer ? describePlace(projection().toPlace(shown.pointer)) : describeHour();
}

function showReadout() {
  const [headline, detail] = describe();
  $("#readout b").textContent = headline;
  $("#readout span").textContent = detail;
  $("#unpin").hidden = !shown.pin;
}

function showHeader() {
  const when = stamp(shown.hour, { year: "numeric", timeZoneName: "short" });
  $("#when").textContent = `Estimated ${data.pollutants[shown.pollutant].label}, hour from ${when}`;
  $("#hour").ariaValueText = when;
  $("#hour").value = shown.hour;
  for (const button of $("#pollutants").children) button.ariaPressed = button.value === shown.pollutant;
}

// These hold for all the hours, so they change only with the pollutant.
function showWorstAndBroken() {
  const worst = worstHour();
  $("#worst").hidden = !worst;
  if (worst) $("#worst").textContent = `Go to the worst: ${amount(worst.highest)} µg/m³ on ${stamp(worst.hour)}, ${whereIs(worst.place)}`;
  const broken = data.nodes.filter((_, node) => time.some((_, hour) => frame("nodeStates", hour)[node] === NODE_STATE.broken));
  const names = broken.map(({ name }) => name).join(", ");
  $("#broken").hidden = !broken.length;
  $("#broken").textContent = `Taken as broken in some or all of these hours${data.screens ? ", and then left out" : ""}: ${names}.`;
}
