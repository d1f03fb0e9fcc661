// A palette has a colour for each band, and the edges between the bands in µg/m³.
const SHADES_A_CATEGORY = 3;
const FITTED_BANDS = 12;
const ABOVE_THE_INDEX = [1.75, 3]; // the last category has no top, so its edges are multiples of its bottom
// Fitted to one hour the colours are blue, or the least bad part of poor air would look green and clean.
const FITTED_RAMP = ["#deeaf6", "#8cb8dc", "#3a7ab8", "#10306e"];
// In a smog every colour must look bad, and yet tell one district from another.
const SMOG_RAMP = ["#f4a0a8", "#d9486e", "#9c1f7d", "#54127a", "#120522"];

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

// `along` counts the ramp's stops from 0.
function blend(ramp, along) {
  const stop = clamp(Math.floor(along), 0, ramp.length - 2);
  const to = channels(ramp[stop + 1]);
  const mixed = channels(ramp[stop]).map((from, channel) => from + (to[channel] - from) * (along - stop));
  return mixed.map((level) => clamp(Math.round(level), 0, 255));
}

const tops = () => data.pollutants[shown.pollutant].tops;
const categoryOf = (value) => data.categories.names[tops().filter((top) => value > top).length];
const isSmog = () => hourly()[shown.hour]?.mean > tops().at(-1);

// The same for every hour and page: the categories of the European index.
function fixedPalette() {
  const edges = tops().flatMap((top, category) => {
    const bottom = tops()[category - 1] ?? 0;
    return Array.from({ length: SHADES_A_CATEGORY }, (_, shade) => bottom + ((top - bottom) * (shade + 1)) / SHADES_A_CATEGORY);
  });
  edges.push(...ABOVE_THE_INDEX.map((factor) => factor * tops().at(-1)));
  // A category's middle band has its own colour.
  const colours = [...Array(edges.length + 1).keys()].map((band) => blend(data.categories.colours, (band - 1) / SHADES_A_CATEGORY));
  return { edges, colours, isFitted: false };
}

function fittedPalette({ lowest, highest }) {
  const ramp = isSmog() ? SMOG_RAMP : FITTED_RAMP;
  const step = Math.max(highest - lowest, 1) / FITTED_BANDS;
  const bands = [...Array(FITTED_BANDS).keys()];
  return {
    edges: bands.slice(1).map((band) => lowest + band * step),
    colours: bands.map((band) => blend(ramp, (band / (FITTED_BANDS - 1)) * (ramp.length - 1))),
    isFitted: true,
  };
}

function bandOf({ edges }, value) {
  let band = 0;
  while (band < edges.length && value > edges[band]) band++;
  return band;
}

const colourOf = (palette, value) => `rgb(${palette.colours[bandOf(palette, value)]})`;

function showLegend({ edges, colours, isFitted }) {
  const swatches = colours.map((rgb, band) => {
    const swatch = document.createElement("span");
    swatch.style.borderColor = `rgb(${rgb})`;
    const isLabelled = isFitted ? band % 2 === 1 : band % SHADES_A_CATEGORY === 0 || band === colours.length - 1;
    if (band && isLabelled) {
      const edge = edges[band - 1];
      const isNarrow = isFitted && edges.at(-1) - edges[0] < 10;
      swatch.appendChild(document.createElement("i")).textContent = edge.toFixed(isNarrow ? 1 : 0);
    }
    return swatch;
  });
  $("#scale").replaceChildren(...swatches);
  const fitted = isSmog() ? "Heavy smog: the colours span this hour alone" : "The colours span this hour alone";
  const words = isFitted ? [fitted] : data.categories.names;
  $("#words").replaceChildren(...words.map((word) => Object.assign(document.createElement("span"), { textContent: word })));
}
