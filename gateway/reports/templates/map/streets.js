// The street map. No tile is asked for until the viewer switches it on.
const TILE_PIXELS = 256;
const DEEPEST_TILES = 18;
const tiles = new Map();

function tile(level, column, row) {
  const count = 2 ** level;
  const url = data.tiles.replace("{z}", level).replace("{x}", (column + count) % count).replace("{y}", row);
  if (!tiles.has(url)) {
    const image = new Image();
    image.referrerPolicy = "origin"; // OpenStreetMap's terms ask for it
    image.onload = redraw;
    image.onerror = () => {
      $("#tile-trouble").textContent = "The street map could not be loaded. It needs the internet, and its server may "
        + "serve only a page that is on a web site.";
      $("#tile-trouble").hidden = false;
    };
    image.src = url;
    tiles.set(url, image);
  }
  return tiles.get(url);
}

function forgetTiles() {
  tiles.clear();
  $("#tile-trouble").hidden = true;
}

function drawStreetMap(pen, { width, height, scale, screenToWorld, worldToScreen }) {
  const level = clamp(Math.round(Math.log2(scale / TILE_PIXELS)), 0, DEEPEST_TILES);
  const count = 2 ** level;
  const side = scale / count;
  const [left, top] = screenToWorld([0, 0]).map((world) => Math.floor(world * count));
  const [right, bottom] = screenToWorld([width, height]).map((world) => Math.floor(world * count));
  for (let row = Math.max(top, 0); row <= Math.min(bottom, count - 1); row++) {
    for (let column = left; column <= right; column++) {
      const image = tile(level, column, row);
      if (image.naturalWidth) pen.drawImage(image, ...worldToScreen([column / count, row / count]), side + 0.5, side + 0.5);
    }
  }
}
