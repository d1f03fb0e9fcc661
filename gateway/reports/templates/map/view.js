// Which part of the world the canvas shows. The projection is Web Mercator, as street maps have it:
// the world is a square of side 1, with the north-west corner at 0, 0.
const canvas = $("#map");
const EQUATOR_KM = 40075;
const MOST_ZOOM = 200;
const view = { x: 0, y: 0, zoom: 1 };

const radians = (degrees) => (degrees * Math.PI) / 180;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function toWorld([lon, lat]) {
  const north = Math.asinh(Math.tan(radians(clamp(lat, -89, 89))));
  return [lon / 360 + 0.5, 0.5 - north / (2 * Math.PI)];
}

function fromWorld([x, y]) {
  const north = (0.5 - y) * 2 * Math.PI;
  return [(x - 0.5) * 360, (Math.atan(Math.sinh(north)) * 180) / Math.PI];
}

const [worldLeft, worldTop] = toWorld([grid.west, grid.north]);
const [worldRight, worldBottom] = toWorld([grid.east, grid.south]);

// Reading the canvas's size is slow, so a drawing asks for this once.
function projection() {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = view.zoom * Math.min(width / (worldRight - worldLeft), height / (worldBottom - worldTop));
  const worldToScreen = ([x, y]) => [width / 2 + (x - view.x) * scale, height / 2 + (y - view.y) * scale];
  const screenToWorld = ([x, y]) => [view.x + (x - width / 2) / scale, view.y + (y - height / 2) / scale];
  return {
    width,
    height,
    scale,
    worldToScreen,
    screenToWorld,
    toScreen: (place) => worldToScreen(toWorld(place)),
    toPlace: (pixel) => fromWorld(screenToWorld(pixel)),
  };
}

function showAll() {
  view.x = (worldLeft + worldRight) / 2;
  view.y = (worldTop + worldBottom) / 2;
  view.zoom = 1;
}

// Zooms, and brings the place that was under one pixel under another.
function move(from, to, factor) {
  const [x, y] = projection().screenToWorld(from);
  view.zoom = clamp(view.zoom * factor, 1, MOST_ZOOM);
  const [nowX, nowY] = projection().screenToWorld(to);
  view.x = clamp(view.x + x - nowX, worldLeft, worldRight);
  view.y = clamp(view.y + y - nowY, worldTop, worldBottom);
}

// East and north of `origin`, in km.
function kmFrom(origin, [lon, lat]) {
  const kmADegree = EQUATOR_KM / 360;
  return [(lon - origin[0]) * kmADegree * Math.cos(radians(origin[1])), (lat - origin[1]) * kmADegree];
}
