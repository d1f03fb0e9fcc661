// Mouse, touch and keyboard. The pollutant, the hour and the pin are kept in the address, so that a view can be shared.
const TAP_PIXELS = 6; // a pointer that has moved farther is dragging
const KEY_PIXELS = 24;
const ZOOM_STEP = 1.8;
const PLAY_MS = 400;
const touches = new Map();
let dragged = 0;
let player = null;
let isDrawingDue = false;
let viewerChoseColours = false;

function draw() {
  isDrawingDue = false;
  if (!viewerChoseColours) $("#stretch").checked = isSmog();
  const summary = hourly()[shown.hour];
  const palette = summary && $("#stretch").checked ? fittedPalette(summary) : fixedPalette();
  showHeader();
  showLegend(palette);
  drawMap(palette);
  drawTrend();
  showReadout();
}

function redraw() {
  if (!isDrawingDue) requestAnimationFrame(draw);
  isDrawingDue = true;
}

function show(changes) {
  Object.assign(shown, changes);
  if (changes.pollutant) showWorstAndBroken();
  const address = new URLSearchParams({ show: shown.pollutant, hour: new Date(time[shown.hour]).toISOString() });
  if (shown.pin) address.set("pin", shown.pin.map((degrees) => +degrees.toFixed(5)).reverse());
  history.replaceState(null, "", `#${address}`);
  redraw();
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const hour = time.indexOf(Date.parse(address.get("hour")));
  const pin = address.get("pin")?.split(",").map(Number).reverse();
  if (Object.hasOwn(data.layers, address.get("show"))) shown.pollutant = address.get("show");
  if (hour >= 0) shown.hour = hour;
  if (pin?.length === 2 && pin.every(Number.isFinite)) shown.pin = pin;
}

const pixelOf = (event) => [event.offsetX, event.offsetY];
const middle = () => [canvas.clientWidth / 2, canvas.clientHeight / 2];
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const pinAt = (pixel) => show({ pin: markerAt(pixel)?.place ?? projection().toPlace(pixel) });

function zoom(pixel, factor) {
  move(pixel, pixel, factor);
  redraw();
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  dragged = touches.size ? Infinity : 0;
  touches.set(event.pointerId, pixelOf(event));
};

canvas.onpointermove = (event) => {
  const pixel = pixelOf(event);
  const before = touches.get(event.pointerId);
  if (!before) {
    shown.pointer = pixel;
    showReadout();
    return;
  }
  const other = [...touches.values()].find((each) => each !== before);
  touches.set(event.pointerId, pixel);
  dragged += apart(before, pixel);
  if (other) move(other, other, (apart(pixel, other) || 1) / (apart(before, other) || 1));
  else move(before, pixel, 1);
  redraw();
};

canvas.onpointerup = (event) => {
  if (touches.delete(event.pointerId) && dragged < TAP_PIXELS) pinAt(pixelOf(event));
};
canvas.onpointercancel = (event) => touches.delete(event.pointerId);
canvas.onpointerleave = () => {
  shown.pointer = null;
  showReadout();
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(pixelOf(event), event.deltaY < 0 ? 1.2 : 1 / 1.2);
};

function pan(right, down) {
  const [x, y] = middle();
  move([x + right * KEY_PIXELS, y + down * KEY_PIXELS], middle(), 1);
  shown.pointer = middle();
  redraw();
}

const KEYS = {
  "ArrowLeft": () => pan(-1, 0),
  "ArrowRight": () => pan(1, 0),
  "ArrowUp": () => pan(0, -1),
  "ArrowDown": () => pan(0, 1),
  "+": () => zoom(middle(), ZOOM_STEP),
  "=": () => zoom(middle(), ZOOM_STEP),
  "-": () => zoom(middle(), 1 / ZOOM_STEP),
  "Enter": () => pinAt(middle()),
  "Escape": () => show({ pin: null }),
};
canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
canvas.onfocus = redraw;
canvas.onblur = () => {
  shown.pointer = null;
  redraw();
};

$("#in").onclick = () => zoom(middle(), ZOOM_STEP);
$("#out").onclick = () => zoom(middle(), 1 / ZOOM_STEP);
$("#all").onclick = () => {
  showAll();
  redraw();
};
$("#unpin").onclick = () => {
  show({ pin: null });
  canvas.focus();
};
$("#worst").onclick = () => {
  showAll();
  show({ hour: worstHour().hour, pin: worstHour().place, pointer: null });
};
$("#stretch").onchange = () => {
  viewerChoseColours = true;
  redraw();
};
$("#streets").checked = false; // a browser may remember it from before a reload
$("#streets").onchange = () => {
  $("#credit").hidden = !$("#streets").checked;
  forgetTiles();
  redraw();
};
// Browsers limit how often the address may change, so it follows only where the slider is let go.
$("#hour").oninput = (event) => {
  shown.hour = event.target.valueAsNumber;
  redraw();
};
$("#hour").onchange = () => show({});
$("#play").onclick = () => {
  const wasPlaying = player !== null;
  clearInterval(player);
  player = wasPlaying ? null : setInterval(() => show({ hour: (shown.hour + 1) % time.length }), PLAY_MS);
  $("#play").textContent = wasPlaying ? "Play" : "Pause";
};

for (const [pollutant, { label }] of Object.entries(data.pollutants)) {
  const button = Object.assign(document.createElement("button"), { value: pollutant, textContent: label });
  button.onclick = () => show({ pollutant });
  $("#pollutants").append(button);
}
$("#hour").max = time.length - 1;
$("#timeline").hidden = time.length === 1;
$("#span").firstChild.textContent = stamp(0);
$("#span").lastChild.textContent = stamp(time.length - 1);
readAddress();
showWorstAndBroken();
showAll();
new ResizeObserver(redraw).observe($("main"));
