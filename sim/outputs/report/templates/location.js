// The selected run and time, kept in the URL as `#run=ID&t=SECONDS`. links.py writes the same form.

const LOCATION_UPDATE_INTERVAL_MS = 100;  // Browsers ignore history updates at a higher rate.
let locationTimer = null, pendingFragment = null;

function parseLocation() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {runId: fields.get("run"), time: parseFloat(fields.get("t"))};
}

function flushLocation() {
  locationTimer = pendingFragment && setTimeout(flushLocation, LOCATION_UPDATE_INTERVAL_MS);
  if (pendingFragment) history.replaceState(null, "", pendingFragment);
  pendingFragment = null;
}

/** Replaces the current history entry, so that Back skips the positions of a drag or a playback. */
function updateLocation(runId, time) {
  pendingFragment = `#${new URLSearchParams({run: runId, t: +time.toFixed(3)})}`;
  if (!locationTimer) flushLocation();
}

function cancelLocationUpdate() {
  pendingFragment = null;
}
