// A top view of the world. Static content has a separate canvas, so frame time is independent of the run's length.

const RECENT_TICK_COUNT = 400;  // The path and echoes of this many ticks are highlighted.
const BEAM_HALF_ANGLE = 15, MAX_RANGE = 4, NO_ECHO_BEAM_LENGTH = 0.5;  // degrees, metres, metres
const FAULTY_BEAM_COLOUR = "#ea580c", PROFILE_COLOUR = "#a21caf";
const FULL_CIRCLE = 2 * Math.PI, RADIANS_PER_DEGREE = FULL_CIRCLE / 360;

function addOutline(obstacle, path = new Path2D()) {
  if (obstacle.radius) {
    path.moveTo(obstacle.at[0] + obstacle.radius, obstacle.at[1]);
    path.arc(...obstacle.at, obstacle.radius, 0, FULL_CIRCLE);
  } else {
    for (const [index, corner] of [...obstacle.corners, obstacle.corners[0]].entries()) {
      path[index ? "lineTo" : "moveTo"](...corner);
    }
  }
  return path;
}

const getObstacleStyle = obstacle => obstacle.is_low ? "low" : obstacle.material;

const isMoving = obstacle => obstacle.loop || obstacle.velocity.some(Boolean);

/** Returns a moving obstacle's offset from its start position at `time`, as sim/world/motion.py does. */
function computeDisplacement({velocity, loop, speed, waits}, time) {
  const event = waits.findLast(wait => wait.time <= time);
  const travelTime = event ? event.travel_time + (event.is_waiting ? 0 : time - event.time) : time;
  if (!loop) return velocity.map(component => component * travelTime);
  const lengths = loop.slice(1).map(([x, y], index) => Math.hypot(x - loop[index][0], y - loop[index][1]));
  let distance = speed * travelTime % lengths.reduce((sum, length) => sum + length), leg = 0;
  while (leg < lengths.length - 1 && distance > lengths[leg]) distance -= lengths[leg++];
  return loop[leg].map((start, axis) => start + (loop[leg + 1][axis] - start) * distance / lengths[leg]);
}

const getWaypoints = goal => goal ? [...goal.via ?? [], goal.at] : [];

class WorldView {
  constructor(run) {
    this.run = run;
    [this.x, this.y, this.heading] = ["x", "y", "heading"].map(run.getColumn);
    const {obstacles, map, goal} = run.scene;
    this.movingObstacles = obstacles.flatMap((obstacle, index) =>
      isMoving(obstacle) ? {...obstacle, waits: run.obstacleWaits.filter(wait => wait.obstacle === index)} : []);
    this.staticPaths = new Map();
    for (const obstacle of obstacles.filter(obstacle => !isMoving(obstacle))) {
      const style = getObstacleStyle(obstacle);
      this.staticPaths.set(style, addOutline(obstacle, this.staticPaths.get(style)));
    }
    this.map = map.reduce((path, corners) => addOutline({corners}, path), new Path2D());
    getElement("estimated-pose-note").hidden = !run.isPoseEstimated;
    showLegend("world-legend", [
      ...run.states.slice(0, COLOURS.states.length).map((state, index) =>
        [index === COLOURS.states.length - 1 && run.states[index + 1] ? "other states" : state || "path", getStateColour(index)]),
      ["echo, on the sonar's axis", COLOURS.echo, "dot"],
      ...[...new Set(obstacles.map(getObstacleStyle))].map(name => [`${name} obstacle`, COLOURS.materials[name], "area"]),
      run.sonars.some(sonar => getSensorFaults(run, sonar.name).length) && ["beam during a fault", FAULTY_BEAM_COLOUR],
      run.profile && ["camera's free space", `${PROFILE_COLOUR}40`, "area"],
      goal && ["goal", COLOURS.goal],
      run.hasColumn("contact_x") && ["contact", COLOURS.contact, "dot"],
    ]);
  }

  /** Adapts to the canvas's size, and keeps any pan and zoom. */
  resizeView() {
    ({width: this.width, height: this.height} = getElement("world").getBoundingClientRect());
    if (this.isAdjusted) this.setViewport(...this.centre, this.scale);
    else this.fitView();
  }

  /** Fits the view to the path, the goal and the obstacles within 2 m of them. */
  fitView() {
    const {obstacles, map, goal} = this.run.scene;
    const corners = [...obstacles.flatMap(obstacle => obstacle.corners ?? [obstacle.at]), ...map.flat()];
    const [[left, right], [bottom, top]] = [this.x, this.y].map((values, axis) => {
      const [low, high] = computeExtent(values, ...computeExtent(getWaypoints(goal).map(point => point[axis])));
      return computeExtent(corners.map(corner => Math.min(Math.max(corner[axis], low - 2), high + 2)), low, high);
    });
    const margin = Math.max(8 * this.run.radius, this.run.isPoseEstimated ? 3 : 0);
    const scale = Math.min(this.width / (right - left + margin), this.height / (top - bottom + margin));
    this.setViewport((left + right) / 2, (bottom + top) / 2, scale);
    this.isAdjusted = false;
  }

  /** Returns the car's pixel position if it is visible, and otherwise the view's centre. */
  getZoomAnchor(tick) {
    const [pixelX, pixelY] = this.convertToScreen(this.x[tick], this.y[tick]);
    const isVisible = pixelX >= 0 && pixelX <= this.width && pixelY >= 0 && pixelY <= this.height;
    return isVisible ? [pixelX, pixelY] : [this.width / 2, this.height / 2];
  }

  /** Multiplies the scale by `factor`, and keeps the point at the given pixel position fixed. */
  zoomView(factor, [pixelX, pixelY]) {
    const scale = Math.min(Math.max(this.scale * factor, 0.01), 5000), shift = 1 / this.scale - 1 / scale;
    this.setViewport(this.centre[0] + (pixelX - this.width / 2) * shift, this.centre[1] - (pixelY - this.height / 2) * shift, scale);
  }

  panView(deltaX, deltaY) {
    this.setViewport(this.centre[0] - deltaX / this.scale, this.centre[1] + deltaY / this.scale, this.scale);
  }

  centreOnCar(tick) {
    this.setViewport(this.x[tick], this.y[tick], this.scale);
  }

  convertToScreen(x, y) {
    return [this.width / 2 + (x - this.centre[0]) * this.scale, this.height / 2 - (y - this.centre[1]) * this.scale];
  }

  applyWorldTransform(context) {
    context.transform(this.scale, 0, 0, -this.scale, ...this.convertToScreen(0, 0));
    return context;
  }

  setViewport(x, y, scale) {
    Object.assign(this, {centre: [x, y], scale, isAdjusted: true});
    const context = resetCanvas(getElement("ground"), this.width, this.height), metresPerPixel = 1 / scale;
    const step = roundStep(55 * metresPerPixel);
    const [halfWidth, halfHeight] = [this.width * metresPerPixel / 2, this.height * metresPerPixel / 2];
    const columns = listMultiples(step, x - halfWidth, x + halfWidth), rows = listMultiples(step, y - halfHeight, y + halfHeight);
    context.fillStyle = GRID_COLOUR;
    for (const gridX of columns) context.fillRect(Math.round(this.convertToScreen(gridX, 0)[0]), 0, 1, this.height);
    for (const gridY of rows) context.fillRect(0, Math.round(this.convertToScreen(0, gridY)[1]), this.width, 1);
    context.save();
    this.applyWorldTransform(context);
    this.paintPath(context, this.map, COLOURS.map, COLOURS.materials.hard);
    for (const [material, path] of this.staticPaths) this.paintPath(context, path, COLOURS.materials[material]);
    for (const corners of Object.values(this.run.scene.zones)) this.paintPath(context, addOutline({corners}), `${COLOURS.zone}14`, COLOURS.zone);
    this.drawGoal(context);
    context.globalAlpha = 0.45;
    this.drawPath(context, 0, this.run.tickCount - 1, 1.6);
    context.restore();
    this.drawZoneNames(context);
    context.fillStyle = COLOURS.goal;
    for (const [index, point] of (this.run.scene.goal?.via ?? []).entries()) {
      const [pixelX, pixelY] = this.convertToScreen(...point), name = `via.${index}`;
      context.fillText(name, pixelX - context.measureText(name).width / 2, pixelY + 3);
    }
    context.fillStyle = MUTED_COLOUR;
    for (const gridX of columns) context.fillText(`${gridX} m`, this.convertToScreen(gridX, 0)[0] + 4, this.height - 5);
    for (const gridY of rows) {
      const pixelY = this.convertToScreen(0, gridY)[1];
      if (pixelY < this.height - 16) context.fillText(`${gridY} m`, 4, pixelY - 4);
    }
  }

  /** Names each zone in the middle of its visible extent. */
  drawZoneNames(context) {
    context.fillStyle = COLOURS.zone;
    for (const [name, corners] of Object.entries(this.run.scene.zones)) {
      const pixels = corners.map(corner => this.convertToScreen(...corner));
      const [[left, right], [top, bottom]] = [this.width, this.height].map((size, axis) =>
        computeExtent(pixels.map(pixel => Math.min(Math.max(pixel[axis], 0), size))));
      if (left < right && top < bottom) context.fillText(name, (left + right - context.measureText(name).width) / 2, (top + bottom) / 2);
    }
  }

  paintPath(context, path, colour, edgeColour = colour) {
    Object.assign(context, {fillStyle: colour, strokeStyle: edgeColour, lineWidth: 1 / this.scale});
    context.fill(path);
    context.stroke(path);
  }

  drawGoal(context) {
    const {goal} = this.run.scene;
    if (!goal) return;
    for (const at of goal.via ?? []) this.paintPath(context, addOutline({at, radius: goal.within}), "transparent", COLOURS.goal);
    const [x, y] = goal.at, angle = goal.heading * RADIANS_PER_DEGREE;
    const halfLength = (this.width + this.height) / this.scale + Math.hypot(x - this.centre[0], y - this.centre[1]);
    const [east, north] = [halfLength * Math.cos(angle), -halfLength * Math.sin(angle)];
    const line = [[x - east, y - north], [x + east, y + north]];
    const goalRegion = [...line, ...line.map(([endX, endY]) => [endX - north, endY + east]).reverse()];
    this.paintPath(context, addOutline({at: goal.at, radius: goal.within, corners: goalRegion}), `${COLOURS.goal}14`, COLOURS.goal);
  }

  /** Draws the path, coloured by state, and its contacts. Skips points within two pixels of the previous one. */
  drawPath(context, firstTick, lastTick, width) {
    const {x, y, scale} = this, states = this.run.getColumn("state"), paths = new Map();
    for (let startTick = firstTick, tick = firstTick + 1; tick <= lastTick; tick++) {
      if (tick < lastTick && (Math.abs(x[tick] - x[startTick]) + Math.abs(y[tick] - y[startTick])) * scale < 2) continue;
      const colour = getStateColour(states[startTick]), path = paths.get(colour) ?? new Path2D();
      if (!paths.has(colour) || path.end !== startTick) path.moveTo(x[startTick], y[startTick]);
      path.lineTo(x[tick], y[tick]);
      path.end = startTick = tick;
      paths.set(colour, path);
    }
    for (const [strokeStyle, path] of paths) Object.assign(context, {strokeStyle, lineWidth: width / scale}).stroke(path);
    const [contactX, contactY] = ["contact_x", "contact_y"].map(this.run.getColumn), contacts = new Path2D();
    for (let tick = firstTick, lastContact = [Infinity, 0]; tick <= lastTick; tick++) {
      if (!(Math.hypot(contactX[tick] - lastContact[0], contactY[tick] - lastContact[1]) * scale > 3)) continue;
      addOutline({at: lastContact = [contactX[tick], contactY[tick]], radius: 4 / scale}, contacts);
    }
    this.paintPath(context, contacts, COLOURS.contact);
  }

  /** Returns the `[x, y, angle]` of `sonar` at `tick`. The angle is in radians, anticlockwise from east. */
  getSonarPose(sonar, tick) {
    const heading = this.heading[tick] * RADIANS_PER_DEGREE;
    const east = Math.sin(heading), north = Math.cos(heading), [right, forward] = sonar.at;
    const angle = (90 - this.heading[tick] - sonar.bearing) * RADIANS_PER_DEGREE;
    return [this.x[tick] + right * north + forward * east, this.y[tick] - right * east + forward * north, angle];
  }

  drawSonar(context, sonar, tick) {
    const {run, scale} = this, ranges = run.getColumn("range"), latestPingTick = getLatestPingTick(run, sonar, tick);
    if (latestPingTick < 0) return;
    const isFaulty = getSensorFaults(run, sonar.name).some(fault => isFaultActive(fault, latestPingTick * run.tickSeconds));
    const colour = isFaulty ? FAULTY_BEAM_COLOUR : COLOURS.echo, size = 2.5 / scale;
    context.fillStyle = COLOURS.echo;
    for (let pingTick = latestPingTick; pingTick >= 0 && pingTick > tick - RECENT_TICK_COUNT; pingTick = getLatestPingTick(run, sonar, pingTick - 1)) {
      const [x, y, angle] = this.getSonarPose(sonar, pingTick);
      context.globalAlpha = 0.8 * (1 - (tick - pingTick) / RECENT_TICK_COUNT);
      context.fillRect(x + ranges[pingTick] * Math.cos(angle) - size / 2, y + ranges[pingTick] * Math.sin(angle) - size / 2, size, size);
    }
    const [x, y, angle] = this.getSonarPose(sonar, latestPingTick), hasEcho = ranges[latestPingTick] >= 0;
    const beamLength = hasEcho ? Math.min(ranges[latestPingTick], MAX_RANGE) : NO_ECHO_BEAM_LENGTH, wavefront = new Path2D();
    wavefront.arc(x, y, beamLength, angle - BEAM_HALF_ANGLE * RADIANS_PER_DEGREE, angle + BEAM_HALF_ANGLE * RADIANS_PER_DEGREE);
    const beam = new Path2D(wavefront), gradient = context.createRadialGradient(x, y, 0, x, y, beamLength);
    beam.lineTo(x, y);
    gradient.addColorStop(0, `${hasEcho || isFaulty ? colour : MUTED_COLOUR}40`);
    gradient.addColorStop(1, hasEcho ? `${colour}18` : `${isFaulty ? colour : MUTED_COLOUR}00`);
    Object.assign(context, {globalAlpha: 1, fillStyle: gradient, strokeStyle: colour, lineWidth: 2 / scale}).fill(beam);
    if (hasEcho) context.stroke(wavefront);
  }

  /** Draws the camera's latest free-space profile, from the pose at which its frame was captured. */
  drawProfile(context, tick) {
    const {run} = this, age = run.getColumn("profile_age")[tick];
    if (isNaN(age)) return;
    const frameTick = Math.max(tick - Math.round(age / run.tickSeconds), 0), origin = [this.x[frameTick], this.y[frameTick]];
    const corners = [origin], obstacles = new Path2D();
    for (const [index, bearing] of run.profile.bearings.entries()) {
      const distance = run.getColumn(`profile_${index}`)[tick], angle = (this.heading[frameTick] + bearing) * RADIANS_PER_DEGREE;
      const at = isNaN(distance) ? origin : [origin[0] + distance * Math.sin(angle), origin[1] + distance * Math.cos(angle)];
      corners.push(at);
      if (distance < run.profile.maxDistance - 0.005) addOutline({at, radius: 1.5 / this.scale}, obstacles);
    }
    this.paintPath(context, addOutline({corners}), `${PROFILE_COLOUR}18`, `${PROFILE_COLOUR}40`);
    this.paintPath(context, obstacles, PROFILE_COLOUR);
  }

  showTick(tick) {
    const context = this.applyWorldTransform(resetCanvas(getElement("world"), this.width, this.height)), {run} = this;
    for (const obstacle of this.movingObstacles) {
      context.save();
      context.translate(...computeDisplacement(obstacle, tick * run.tickSeconds));
      this.paintPath(context, addOutline(obstacle), COLOURS.materials[getObstacleStyle(obstacle)]);
      context.restore();
    }
    this.drawProfile(context, tick);
    for (const sonar of run.sonars) this.drawSonar(context, sonar, tick);
    this.drawPath(context, Math.max(tick - RECENT_TICK_COUNT, 0), tick, 3);
    const radius = Math.max(run.radius, 4 / this.scale), hasContact = !isNaN(run.getColumn("contact_x")[tick]);
    context.translate(this.x[tick], this.y[tick]);
    context.rotate(-this.heading[tick] * RADIANS_PER_DEGREE);
    const [halfWidth, halfLength] = run.size?.map(side => side / 2 * radius / run.radius) ?? [radius, radius];
    const corners = [[-halfWidth, -halfLength], [halfWidth, -halfLength], [halfWidth, halfLength], [-halfWidth, halfLength]];
    this.paintPath(context, addOutline(run.size ? {corners} : {at: [0, 0], radius}), hasContact ? COLOURS.contact : COLOURS.car);
    const arrow = [[0, 0.7], [-0.42, -0.42], [0, -0.15], [0.42, -0.42]].map(point => point.map(coordinate => coordinate * Math.min(halfWidth, halfLength)));
    this.paintPath(context, addOutline({corners: arrow}), "#fff");
  }
}
