// Drawing functions shared by the map and the charts.

const MUTED_COLOUR = "#5b6b82", GRID_COLOUR = "#e8edf3", TRUTH_COLOUR = "#b6c0cd";

const getElement = id => document.getElementById(id);

const getStateColour = stateIndex => COLOURS.states[Math.min(stateIndex, COLOURS.states.length - 1)];

/** Strings in `children` become text nodes, so text from a run is never parsed as HTML. */
function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** Resizes and clears `canvas`, and returns its context, scaled to CSS pixels. */
function resetCanvas(canvas, width, height) {
  const [deviceWidth, deviceHeight] = [width, height].map(size => Math.round(size * devicePixelRatio));
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight) Object.assign(canvas, {width: deviceWidth, height: deviceHeight});
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return Object.assign(context, {font: "10px system-ui, sans-serif", textAlign: "left", lineJoin: "round"});
}

/** Returns the smallest of 1, 2, 5, 10, 20... that is at least `minStep`. */
function roundStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * [1, 2, 5, 10].find(factor => factor * power >= minStep);
}

function listMultiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, index) => +((first + index) * step).toFixed(6));
}

function showLegend(id, entries) {
  getElement(id).replaceChildren(...entries.filter(Boolean).map(([label, colour, shape = ""]) => {
    const swatch = Object.assign(createElement("i"), {className: shape});
    swatch.style.background = colour;
    return createElement("span", swatch, label);
  }));
}
