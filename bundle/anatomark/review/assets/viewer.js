// The radiograph on the screen: zoom, pan, contrast, and picking and dragging points.

class Viewer {
  // `on` has choose(index), move(index, position) and ruler(two ends), in the input's pixels.
  constructor(stage, on) {
    Object.assign(this, { stage, on, chosen: null, rulerEnds: null });
    this.layers = { picture: svg("g"), energy: svg("g"), marks: svg("g") };
    stage.append(...Object.values(this.layers));
    stage.addEventListener("pointerdown", (event) => this.press(event));
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, this.pointAt(event));
    });
    for (const id of ["brightness", "contrast", "invert", "regions", "tracing", "numbers"]) byId(id).oninput = () => this.draw();
    byId("energy").oninput = () => this.drawEnergy();
    byId("zoom-in").onclick = () => this.zoom(1.5);
    byId("zoom-out").onclick = () => this.zoom(1 / 1.5);
    byId("fit").onclick = () => this.look(wholeView(this.result));
    new ResizeObserver(() => this.result && this.draw()).observe(stage);
  }

  show(result, pictures) {
    Object.assign(this, { result, pictures, rulerEnds: null });
    this.layers.picture.replaceChildren(radiograph(result, pictures));
    byId("energy").disabled = !pictures.energies;
    this.look(wholeView(result));
    this.drawEnergy();
  }

  look(view) {
    this.view = view;
    this.stage.setAttribute("viewBox", view.join(" "));
    this.draw();
  }

  zoom(factor, centre) {
    const [left, top, width, height] = this.view;
    const whole = wholeView(this.result)[2];
    const scale = Math.min(Math.max(width / factor, whole / 40), 3 * whole) / width;
    const [x, y] = centre ?? (this.chosen === null ? [left + width / 2, top + height / 2] : this.placeOf(this.chosen));
    this.look([x + (left - x) * scale, y + (top - y) * scale, width * scale, height * scale]);
  }

  // Pan to a landmark that is out of sight, as one beyond the image's edge is.
  reveal(index) {
    const [[x, y], [left, top, width, height]] = [this.placeOf(index), this.view];
    if (x < left || x > left + width || y < top || y > top + height) this.look([x - width / 2, y - height / 2, width, height]);
  }

  get unit() {
    return 1 / (this.stage.getScreenCTM()?.a || 1);
  }

  placeOf(index) {
    return this.result.landmarks[index].position.map((value, axis) => value * stretchOf(this.result)[axis]);
  }

  inPixels(point) {
    return point.map((value, axis) => value / stretchOf(this.result)[axis]);
  }

  pointAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.stage.getScreenCTM().inverse());
    return [x, y];
  }

  draw() {
    const shown = Object.fromEntries(["regions", "tracing", "numbers"].map((id) => [id, byId(id).checked]));
    const ends = this.rulerEnds ?? [];
    this.layers.picture.style.filter = `invert(${+byId("invert").checked}) brightness(${byId("brightness").value}) contrast(${byId("contrast").value})`;
    this.layers.marks.replaceChildren(
      ...marks(this.result, this.unit, { ...shown, chosen: this.chosen }),
      svg("polyline", { class: "line ruler", points: ends.join(" ") }),
      ...ends.map(([cx, cy]) => svg("circle", { class: "dot ruler", cx, cy, r: 3 * this.unit })),
    );
    this.stage.classList.toggle("measuring", this.rulerEnds !== null);
  }

  async drawEnergy() {
    const request = (this.request = Symbol());
    const wanted = byId("energy").checked && this.pictures.energies;
    if (wanted && this.chosen === null) return this.on.choose(0);
    const map = wanted ? [await energyMap(this.result, this.pictures, this.chosen)] : [];
    if (request === this.request) this.layers.energy.replaceChildren(...map);
  }

  press(event) {
    if (event.button !== 0) return;
    const start = this.pointAt(event);
    if (this.rulerEnds?.length < 2) {
      this.rulerEnds.push(start);
      if (this.rulerEnds.length === 2) this.on.ruler(this.rulerEnds.map((end) => this.inPixels(end)));
      event.preventDefault(); // which would take the focus from the length's field
      return this.draw();
    }
    // The nearest point, since handles overlap where landmarks lie close together.
    const distances = this.result.landmarks.map((_, index) => Math.hypot(...minus(this.placeOf(index), start)));
    const index = distances.indexOf(Math.min(...distances));
    const grip = distances[index] < 10 * this.unit && minus(start, this.placeOf(index));
    if (grip) this.on.choose(index);
    let dragging = false;
    this.stage.setPointerCapture(event.pointerId);
    this.stage.onpointermove = (move) => {
      dragging ||= Math.hypot(move.clientX - event.clientX, move.clientY - event.clientY) > 2; // a click moves nothing
      if (!dragging) return;
      if (grip) return this.on.move(index, this.inPixels(minus(this.pointAt(move), grip)));
      this.look([...minus(this.view, minus(this.pointAt(move), start)), ...this.view.slice(2)]);
    };
    this.stage.onlostpointercapture = () => (this.stage.onpointermove = null);
  }
}
