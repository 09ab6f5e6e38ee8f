// Binds the pointer and the keyboard to the player, and starts it.

const BUTTON_ZOOM_FACTOR = 1.6, WHEEL_ZOOM_PER_PIXEL = 0.002, WHEEL_PIXELS_PER_LINE = 30;
let isTabNavigation = false;  // After Tab, Space and the arrow keys belong to the focused control.

function addDragHandler(target, handler) {
  let previousEvent;
  target.onpointerdown = event => {
    target.setPointerCapture(event.pointerId);
    handler(event, previousEvent = event);
  };
  target.onpointermove = event => {
    if (target.hasPointerCapture(event.pointerId)) handler(event, previousEvent);
    previousEvent = event;
  };
}

const withRedraw = updateView => (...args) => {
  updateView(...args);
  showTick();
};

function setFollowing(isFollowing) {
  getElement("follow").ariaPressed = isFollowing;
}

function togglePlayback() {
  if (animationId === null) startPlayback();
  else pausePlayback();
}

function handleKey(event) {
  isTabNavigation ||= event.key === "Tab";
  const tickCount = event.shiftKey ? 1 / run?.tickSeconds : 1;
  const action = {
    " ": togglePlayback,
    ArrowLeft: () => jumpToTick(tick - tickCount),
    ArrowRight: () => jumpToTick(tick + tickCount),
    p: () => jumpToEvent(-1),
    n: () => jumpToEvent(1),
  }[event.key];
  if (!action || player.hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  if (isTabNavigation && event.target.matches(event.key === " " ? "select, button, summary" : "select")) return;
  if (!isTabNavigation) event.target.blur();  // Otherwise releasing Space would activate the clicked control again.
  event.preventDefault();
  action();
}

const clickHandlers = {
  "play": togglePlayback,
  "previous-tick": () => jumpToTick(tick - 1),
  "next-tick": () => jumpToTick(tick + 1),
  "previous-event": () => jumpToEvent(-1),
  "next-event": () => jumpToEvent(1),
  "zoom-in": withRedraw(() => world.zoomView(BUTTON_ZOOM_FACTOR, world.getZoomAnchor(tick))),
  "zoom-out": withRedraw(() => world.zoomView(1 / BUTTON_ZOOM_FACTOR, world.getZoomAnchor(tick))),
  "follow": withRedraw(() => setFollowing(getElement("follow").ariaPressed !== "true")),
  "fit": withRedraw(() => {
    setFollowing(false);
    world.fitView();
  }),
};
for (const [id, handler] of Object.entries(clickHandlers)) getElement(id).onclick = handler;
slider.oninput = () => jumpToTick(+slider.value);
getElement("span").onchange = updateLayout;
getElement("world").addEventListener("wheel", withRedraw(event => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_PIXELS_PER_LINE);
  world.zoomView(Math.exp(-WHEEL_ZOOM_PER_PIXEL * pixels), [event.offsetX, event.offsetY]);
}), {passive: false});
addDragHandler(getElement("world"), withRedraw((event, previousEvent) => {
  if (event === previousEvent) return;
  setFollowing(false);
  world.panView(event.clientX - previousEvent.clientX, event.clientY - previousEvent.clientY);
}));
addDragHandler(getElement("lanes"), event =>
  jumpToTick(timeline.getTickAt(event.clientX - getElement("lanes").getBoundingClientRect().left)));
addEventListener("pointerdown", () => isTabNavigation = false);
addEventListener("keydown", handleKey);
addEventListener("hashchange", showLocation);
new ResizeObserver(updateLayout).observe(getElement("world"));
showLocation();
