// A single player, which is moved into the selected run's article.

const player = getElement("player"), slider = getElement("time"), articles = [...document.querySelectorAll("article")];
let selectedArticle, run, world, timeline, cameras, eventTicks, tick = 0, animationId = null;

function setTick(targetTick) {
  tick = Math.min(Math.max(Math.round(targetTick), 0), run.tickCount - 1);
}

function showTick() {
  slider.value = tick;
  getElement("clock").value = slider.ariaValueText = `${(tick * run.tickSeconds).toFixed(2)} s · tick ${tick}`;
  if (getElement("follow").ariaPressed === "true") world.centreOnCar(tick);
  for (const view of [world, timeline, cameras]) view.showTick(tick);
}

function seekToTick(targetTick) {
  setTick(targetTick);
  showTick();
  updateLocation(selectedArticle.dataset.run, tick * run.tickSeconds);
}

function pausePlayback() {
  cancelAnimationFrame(animationId);
  animationId = null;
  getElement("play").textContent = "Play";
}

function startPlayback() {
  let position = tick === run.tickCount - 1 ? 0 : tick, previousTimestamp = null;
  getElement("play").textContent = "Pause";
  animationId = requestAnimationFrame(function advanceFrame(timestamp) {
    position += (timestamp - (previousTimestamp ?? timestamp)) / 1000 * getElement("speed").value / run.tickSeconds;
    previousTimestamp = timestamp;
    seekToTick(position);
    if (tick === run.tickCount - 1) pausePlayback();
    else animationId = requestAnimationFrame(advanceFrame);
  });
}

function jumpToTick(targetTick) {
  pausePlayback();
  seekToTick(targetTick);
}

/** Returns the sorted ticks at which a state, a contact or a fault's window starts or ends, or a check fails. */
function findEventTicks(article) {
  const states = run.getColumn("state"), contacts = run.getColumn("contact_x"), ticks = [0, run.tickCount - 1];
  for (let index = 1; index < run.tickCount; index++) {
    if (states[index] !== states[index - 1] || isNaN(contacts[index]) !== isNaN(contacts[index - 1])) ticks.push(index);
  }
  const faultTicks = run.scene.faults.flatMap(fault => [fault.start, fault.end ?? 0]).map(time => Math.ceil(time / run.tickSeconds - 1e-6));
  const failureTicks = [...article.querySelectorAll("header [data-time]")].map(link => Math.round(link.dataset.time / run.tickSeconds));
  return ticks.concat(faultTicks, failureTicks).sort((first, second) => first - second);
}

function jumpToEvent(direction) {
  const eventTick = direction > 0 ? eventTicks.find(candidate => candidate > tick) : eventTicks.findLast(candidate => candidate < tick);
  jumpToTick(eventTick ?? tick);
}

function updateLayout() {
  if (player.hidden) return;
  world.resizeView();
  timeline.fitView(+getElement("span").value);
  showTick();
}

async function loadArticle(article) {
  selectedArticle = article;
  player.hidden = true;
  for (const candidate of articles) candidate.hidden = candidate !== article;
  for (const row of document.querySelectorAll("tr[data-run]")) row.ariaCurrent = row.dataset.run === article?.dataset.run ? "true" : null;
  if (!article?.querySelector(".metadata")) return;
  const decodedRun = await decodeRun(article);
  if (article !== selectedArticle) return;
  run = decodedRun;
  [world, timeline, cameras] = [WorldView, TimelineView, CameraView].map(View => new View(run));
  eventTicks = findEventTicks(article);
  article.querySelector("header").after(player);
  player.hidden = false;
  slider.max = run.tickCount - 1;
}

/** Shows the run and time in the URL: by default the first run, just before its first failure. */
async function showLocation() {
  cancelLocationUpdate();
  pausePlayback();
  const {runId} = parseLocation();
  const article = runId === null ? articles[0] : articles.find(candidate => candidate.dataset.run === runId);
  Object.assign(getElement("unknown-run"), {hidden: !!article, textContent: `This page has no run “${runId}”.`});
  if (article !== selectedArticle) await loadArticle(article);
  if (article !== selectedArticle) return;
  if (!player.hidden) {
    const {time} = parseLocation();
    setTick((isNaN(time) ? article.dataset.startTime : time) / run.tickSeconds);
    updateLayout();
  }
  if (runId !== null) (article ?? getElement("unknown-run")).scrollIntoView();
}
