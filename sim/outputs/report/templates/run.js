// Decodes a run's data, which playback.py encodes.

function inflateElement(element) {
  const text = atob(element.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function decodeRun(article) {
  const run = await inflateElement(article.querySelector(".metadata")).json();
  const deltas = new Int32Array(await inflateElement(article.querySelector(".columns")).arrayBuffer());
  const columns = new Map(run.columns.map((name, columnIndex) => {
    const values = new Float32Array(run.tickCount);
    for (let tick = 0, sum = 0; tick < run.tickCount; tick++) {
      sum += deltas[columnIndex * run.tickCount + tick];
      values[tick] = sum === run.missingValue ? NaN : sum / run.fixedPointScale;
    }
    return [name, values];
  }));
  const emptyColumn = new Float32Array(run.tickCount).fill(NaN);
  return {...run, hasColumn: name => columns.has(name), getColumn: name => columns.get(name) ?? emptyColumn};
}

const isPingTick = (run, sonar, tick) => run.pingOrder[tick % run.pingOrder.length] === sonar.index;

/** Returns the tick of the latest ping of `sonar` at or before `tick`. It is negative before the first ping. */
function getLatestPingTick(run, sonar, tick) {
  while (tick >= 0 && !isPingTick(run, sonar, tick)) tick--;
  return tick;
}

const getSensorFaults = (run, sensor) => run.scene.faults.filter(fault => fault.sensors.includes(sensor));

const isFaultActive = (fault, time) => fault.start <= time + 1e-6 && time + 1e-6 < (fault.end ?? Infinity);

function computeExtent(values, low = Infinity, high = -Infinity) {
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}
