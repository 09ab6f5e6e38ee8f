// Charts of states, readings and commands against time. They are redrawn only when the visible interval changes.

const GUTTER_WIDTH = 30, AXIS_HEIGHT = 20, LANE_GAP = 9, TRUST_HEIGHT = 13;  // pixels
const CAPTION_HEIGHT = 12, MAX_CAPTION_ROWS = 4;
const NO_ECHO_COLOUR = "#d9c7a0", NO_RESPONSE_COLOUR = "#78350f", FAULT_CAPTION_COLOUR = "#991b1b";

const formatNumber = (value, digits, unit = "") => isNaN(value) ? "–" : value.toFixed(digits) + unit;

function getPixelY({low, high, height, transform = fraction => fraction}, value) {
  return height - 2 - transform(Math.min((value - low) / (high - low), 1)) * (height - 7);
}

/** Returns the lane of an encoder, a gyro, a bumper, a custom sensor or a telemetry value, fitted to its range. */
function buildValueLane(run, {name, column, scale}) {
  const values = Float64Array.from(run.getColumn(column), value => value * scale);
  const [minimum, maximum] = computeExtent(values);
  const [low, high] = minimum < maximum ? [minimum, maximum] : computeExtent([0, isFinite(minimum) && minimum || 1]);
  return {
    name, sensors: [name.replace(/\[\d+\]$/, "")], low, high, unit: "", height: 36,
    series: [{values, colour: COLOURS.echo, size: 1.8}],
    formatValue: tick => isNaN(values[tick]) ? "–" : String(+values[tick].toPrecision(6)),
  };
}

/** Each lane has a value range, the series to draw, and a function that formats a tick's value. */
function buildLanes(run) {
  const [ranges, echoes, compass, heading, left, right, clearance, states] =
    ["range", "echo", "compass", "heading", "left_wheel", "right_wheel", "clearance", "state"].map(run.getColumn);
  const formatWithTruth = (reading, truth) => run.isPoseEstimated ? reading : `${reading} (${truth})`;
  const sonars = run.sonars.map(sonar => ({
    name: sonar.name, sensors: [sonar.name], low: 0, high: MAX_RANGE, unit: " m", height: 48, sonar,
    transform: Math.sqrt,  // The first metre matters most, so it gets half of the lane.
    series: [{values: echoes, colour: TRUTH_COLOUR, size: 4.5}, {values: ranges, colour: COLOURS.echo, size: 1.8}],
    formatValue(tick) {
      const pingTick = getLatestPingTick(run, sonar, tick), status = run.statuses[run.getColumn("status")[pingTick]] ?? "waiting";
      const reading = status === "ok" ? formatNumber(ranges[pingTick], 2, " m") : status.replace("_", " ");
      return formatWithTruth(reading, formatNumber(echoes[pingTick], 2));
    },
  }));
  const toSignedAngles = values => values.map(value => (value + 180) % 360 - 180);  // centres north in the lane
  const lanes = [
    {name: "state", sensors: [], height: 30, states, series: [], formatValue: tick => run.states[states[tick]] || "–"},
    ...sonars,
    run.hasCompass && {
      name: "compass", sensors: ["compass"], low: -180, high: 180, unit: "°", height: 46,
      series: [
        !run.isPoseEstimated && {values: toSignedAngles(heading), colour: TRUTH_COLOUR, size: 4.5},
        {values: toSignedAngles(compass), colour: COLOURS.echo, size: 1.8},
      ],
      formatValue: tick => formatWithTruth(formatNumber(compass[tick], 1, "°"), formatNumber(heading[tick], 1)),
    },
    {
      name: "wheels", sensors: ["left_wheel", "right_wheel"], low: -1, high: 1, unit: "", height: 36,
      series: [{values: left, colour: "#f59e0b", size: 3.4}, {values: right, colour: COLOURS.car, size: 1.4}],
      formatValue: tick => `L ${formatNumber(left[tick], 2)}  R ${formatNumber(right[tick], 2)}`,
    },
    ...run.valueLanes.map(lane => buildValueLane(run, lane)),
    !run.profile && getSensorFaults(run, "camera").length && {name: "camera", sensors: ["camera"], height: 20, series: [], formatValue: () => ""},
    run.hasColumn("clearance") && {
      name: "clearance", sensors: [], low: 0,
      high: Math.ceil(Math.min(computeExtent(clearance, 0, 0.1)[1], 10 * run.radius) * 10) / 10,
      unit: " m", height: 36, formatValue: tick => formatNumber(clearance[tick], 3, " m"),
      series: [
        {values: clearance, colour: MUTED_COLOUR, size: 1.6},
        {values: run.getColumn("contact_x").map(x => x * 0), colour: COLOURS.contact, size: 5},
      ],
    },
  ].filter(Boolean);
  for (const lane of lanes) {
    lane.faults = lane.sensors.flatMap(sensor => getSensorFaults(run, sensor).map(fault => ({...fault, sensor})));
    lane.trust = run.hasColumn(`trust_${lane.name}`) && run.getColumn(`trust_${lane.name}`);
    lane.captionRowCount = Math.min(lane.faults.length, MAX_CAPTION_ROWS);
    lane.plotHeight = lane.height + (lane.trust ? TRUST_HEIGHT : 0);
    lane.totalHeight = lane.plotHeight + lane.captionRowCount * CAPTION_HEIGHT + LANE_GAP;
  }
  return lanes;
}

class TimelineView {
  constructor(run) {
    this.run = run;
    this.lanes = buildLanes(run);
    const trustLanes = this.lanes.filter(lane => lane.trust);
    this.trustRange = trustLanes.reduce((range, lane) => computeExtent(lane.trust, ...range), [0, 1]);
    getElement("labels").replaceChildren(...this.lanes.map(lane => {
      Object.assign(lane, {valueLabel: createElement("span"), trustLabel: createElement("span")});
      const label = createElement("div", createElement("b", lane.name), lane.valueLabel, lane.trustLabel);
      label.title = lane.name;
      label.style.height = `${lane.totalHeight}px`;
      lane.trustLabel.style.color = COLOURS.trust;
      return label;
    }));
    this.height = this.lanes.reduce((sum, lane) => sum + lane.totalHeight, AXIS_HEIGHT - LANE_GAP);
    getElement("lanes").style.height = `${this.height}px`;
    showLegend("chart-legend", [
      ["reading", COLOURS.echo, "dot"],
      !run.isPoseEstimated && ["truth (in brackets)", TRUTH_COLOUR],
      ["no echo (top edge)", NO_ECHO_COLOUR],
      ["no response or busy (top edge)", NO_RESPONSE_COLOUR],
      run.hasColumn("contact_x") && ["contact", COLOURS.contact, "dot"],
      trustLanes.length && [`trust, ${this.trustRange.map(bound => +bound.toFixed(3)).join(" to ")}`, `${COLOURS.trust}70`, "area"],
      run.scene.faults.length && ["fault", COLOURS.fault, "area"],
      ["left wheel", "#f59e0b"],
      ["right wheel", COLOURS.car],
    ]);
  }

  /** Sets the length of the visible interval to `seconds`. */
  fitView(seconds) {
    this.width = getElement("lanes").clientWidth;
    this.visibleTickCount = Math.min(Math.round(seconds / this.run.tickSeconds), this.run.tickCount);
    this.firstTick = NaN;
  }

  getPixelX(tick) {
    return GUTTER_WIDTH + (tick - this.firstTick) / this.visibleTickCount * (this.width - GUTTER_WIDTH);
  }

  getTickAt(pixelX) {
    const fraction = Math.min(Math.max((pixelX - GUTTER_WIDTH) / (this.width - GUTTER_WIDTH), 0), 1);
    return this.firstTick + Math.round(fraction * (this.visibleTickCount - 1));
  }

  showTick(tick) {
    if (!(tick >= this.firstTick && tick < this.firstTick + this.visibleTickCount)) {
      this.firstTick = Math.min(Math.max(tick - (this.visibleTickCount >> 2), 0), this.run.tickCount - this.visibleTickCount);
      this.drawCharts();
    }
    getElement("cursor").style.transform = `translateX(${this.getPixelX(tick)}px)`;
    for (const lane of this.lanes) {
      lane.valueLabel.textContent = lane.valueLabel.title = lane.formatValue(tick);
      lane.trustLabel.textContent = lane.trust ? `trust ${formatNumber(lane.trust[tick], 2)}` : "";
    }
  }

  drawCharts() {
    const context = resetCanvas(getElement("charts"), this.width, this.height), {tickSeconds} = this.run;
    const [start, seconds] = [this.firstTick * tickSeconds, this.visibleTickCount * tickSeconds];
    const times = listMultiples(roundStep(seconds * 55 / this.width), start, start + seconds);
    Object.assign(context, {fillStyle: MUTED_COLOUR, textAlign: "center"});
    for (const time of times) {
      const pixelX = this.getPixelX(time / tickSeconds);
      if (pixelX < this.width - 14) context.fillText(`${time} s`, pixelX, this.height - 5);
    }
    for (const lane of this.lanes) {
      if (lane.states) this.drawStates(context, lane);
      else this.drawLane(context, lane, times);
      context.translate(0, lane.totalHeight);
    }
  }

  /** Calls `callback(left, width, value)` for each interval of equal values, at most once per pixel. */
  forEachInterval(getValue, callback) {
    const end = this.firstTick + this.visibleTickCount;
    for (let startTick = this.firstTick, tick = startTick + 1; tick <= end; tick++) {
      const left = this.getPixelX(startTick), width = this.getPixelX(tick) - left;
      if (tick < end && (width < 1 || Object.is(getValue(tick), getValue(startTick)))) continue;
      callback(left, width, getValue(startTick));
      startTick = tick;
    }
  }

  drawCaption(context, text, colour, left, width, pixelY) {
    Object.assign(context, {fillStyle: colour, textAlign: "left"});
    if (width > 12 && context.measureText(text).width + 8 < width) context.fillText(text, left + 4, pixelY);
  }

  drawStates(context, lane) {
    this.forEachInterval(tick => lane.states[tick], (left, width, state) => {
      context.fillStyle = getStateColour(state);
      context.fillRect(left, 4, width + 0.4, lane.height - 6);
      this.drawCaption(context, this.run.states[state], "#fff", left, width, lane.height - 10);
    });
  }

  drawLane(context, lane, times) {
    const {run, width} = this, {plotHeight} = lane;
    const windows = lane.faults.map(fault => [fault, ...[fault.start, fault.end ?? Infinity].map(time =>
      Math.min(Math.max(this.getPixelX(time / run.tickSeconds), GUTTER_WIDTH), width))]);
    context.fillStyle = "#f8fafc";
    context.fillRect(GUTTER_WIDTH, 0, width - GUTTER_WIDTH, plotHeight);
    context.fillStyle = COLOURS.fault;
    for (const [, left, right] of windows) context.fillRect(left, 0, right > left ? Math.max(right - left, 1.5) : 0, plotHeight);
    context.fillStyle = GRID_COLOUR;
    for (const time of times) context.fillRect(Math.round(this.getPixelX(time / run.tickSeconds)), 0, 1, plotHeight);
    context.fillRect(GUTTER_WIDTH, lane.height, width - GUTTER_WIDTH, 1);
    Object.assign(context, {fillStyle: MUTED_COLOUR, textAlign: "right"});
    if (lane.series.length) {
      context.fillText(+lane.high.toPrecision(3) + lane.unit, GUTTER_WIDTH - 3, 9, GUTTER_WIDTH - 3);
      context.fillText(+lane.low.toPrecision(3), GUTTER_WIDTH - 3, lane.height + 1, GUTTER_WIDTH - 3);
    }
    if (lane.sonar) {
      context.fillText(1, GUTTER_WIDTH - 3, getPixelY(lane, 1) + 3);
      Object.assign(context, {fillStyle: GRID_COLOUR}).fillRect(GUTTER_WIDTH, Math.round(getPixelY(lane, 1)), width - GUTTER_WIDTH, 1);
    }
    for (const series of lane.series.filter(Boolean)) this.drawDots(context, lane, series);
    if (lane.sonar) this.drawMissingEchoes(context, lane.sonar);
    if (lane.trust) this.drawTrust(context, lane.trust, plotHeight);
    this.drawFaultCaptions(context, lane, windows);
  }

  /** Draws each fault's window and name below the lane, in the first row where they overlap no other. */
  drawFaultCaptions(context, lane, windows) {
    const rowEnds = Array(lane.captionRowCount).fill(0);
    for (const [fault, left, right] of windows.sort((first, second) => first[1] - second[1])) {
      const text = lane.sensors.length > 1 ? `${fault.sensor} ${fault.kind}` : fault.kind;
      const textWidth = context.measureText(text).width + 6, textLeft = Math.min(left, this.width - textWidth);
      const row = rowEnds.findIndex(end => end <= textLeft), top = lane.plotHeight + row * CAPTION_HEIGHT;
      if (right <= left || row < 0) continue;
      Object.assign(context, {fillStyle: COLOURS.fault}).fillRect(left, top + 1, Math.max(right - left, 1.5), CAPTION_HEIGHT - 1);
      Object.assign(context, {fillStyle: FAULT_CAPTION_COLOUR, textAlign: "left"}).fillText(text, textLeft + 3, top + CAPTION_HEIGHT - 2);
      rowEnds[row] = Math.max(right, textLeft + textWidth);
    }
  }

  /** Skips a dot whose grid cell already has one, so a long run is drawn quickly and keeps its outliers. */
  drawDots(context, lane, {values, colour, size}) {
    const cellSize = size * 0.7, lastColumnByRow = new Int32Array(2 * lane.height);
    context.fillStyle = colour;
    for (let tick = this.firstTick; tick < this.firstTick + this.visibleTickCount; tick++) {
      if (isNaN(values[tick]) || (lane.sonar && !isPingTick(this.run, lane.sonar, tick))) continue;
      const pixelX = this.getPixelX(tick), pixelY = getPixelY(lane, values[tick]);
      const row = pixelY / cellSize | 0, column = pixelX / cellSize | 0;
      if (lastColumnByRow[row] === column) continue;
      lastColumnByRow[row] = column;
      context.fillRect(pixelX - size / 2, pixelY - size / 2, size, size);
    }
  }

  drawMissingEchoes(context, sonar) {
    const statuses = this.run.getColumn("status");
    const colours = {no_echo: NO_ECHO_COLOUR, no_response: NO_RESPONSE_COLOUR, busy: NO_RESPONSE_COLOUR};
    this.forEachInterval(tick => colours[this.run.statuses[statuses[getLatestPingTick(this.run, sonar, tick)]]], (left, width, fillStyle) => {
      if (fillStyle) Object.assign(context, {fillStyle}).fillRect(left, 0, width, 2);
    });
  }

  drawTrust(context, trust, bottom) {
    const [low, high] = this.trustRange, area = new Path2D();
    area.moveTo(GUTTER_WIDTH, bottom);
    this.forEachInterval(tick => trust[tick], (left, width, value) => {
      const top = bottom - ((value - low) / (high - low) || 0) * (TRUST_HEIGHT - 2);
      area.lineTo(left, top);
      area.lineTo(left + width, top);
    });
    area.lineTo(this.width, bottom);
    Object.assign(context, {fillStyle: `${COLOURS.trust}70`}).fill(area);
  }
}
