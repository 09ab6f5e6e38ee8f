// Displays each camera's latest frame.

class CameraView {
  constructor(run) {
    this.run = run;
    this.views = run.cameras.filter(camera => camera.frames.length).map(camera => (
      {...camera, image: Object.assign(createElement("img"), {alt: camera.name}), caption: createElement("figcaption")}
    ));
    getElement("cameras").replaceChildren(...this.views.map(view => createElement("figure", view.image, view.caption)));
  }

  showTick(tick) {
    for (const view of this.views) {
      const frame = view.frames.findLast(([time]) => time <= tick * this.run.tickSeconds + 1e-6) ?? view.frames[0];
      if (frame === view.frame) continue;
      view.frame = frame;
      view.image.src = frame[1];
      view.caption.textContent = `${view.name}, at ${frame[0].toFixed(2)} s`;
    }
  }
}
