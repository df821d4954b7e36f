// The picture of one image. Its coordinates are the input's pixels, stretched until they are square.

function stretchOf(result) {
  const pixel = pixelOf(result);
  return pixel.map((side) => side / Math.min(...pixel));
}

function wholeView(result) {
  const [sx, sy] = stretchOf(result);
  return [-sx / 2, -sy / 2, result.size[0] * sx, result.size[1] * sy];
}

function radiograph(result, { radiograph: href, extent: [width, height] }) {
  const place = { x: -0.5, y: -0.5, width, height, transform: `scale(${stretchOf(result)})` };
  return svg("image", { href, preserveAspectRatio: "none", ...place });
}

// One landmark's part of the stacked maps, in colour, on the view that the network had.
async function energyMap(result, pictures, index) {
  const stacked = Object.assign(new Image(), { src: pictures.energies });
  await stacked.decode();
  const [width, height] = [stacked.width, stacked.height / result.landmarks.length];
  const canvas = html("canvas", { width, height });
  const context = canvas.getContext("2d");
  context.drawImage(stacked, 0, -index * height);
  const pixels = context.getImageData(0, 0, width, height);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const level = pixels.data[at] / 255;
    pixels.data.set([120 + 135 * level, 230 * level ** 3, 220 * (1 - level), 170 * level], at);
  }
  context.putImageData(pixels, 0, 0);
  const transform = `scale(${stretchOf(result)}) matrix(${pictures.energy_frame})`;
  return svg("image", { href: canvas.toDataURL(), width: 1, height: 1, preserveAspectRatio: "none", transform });
}

// The unit circle under the Cholesky factor of the region's shape.
function region({ position, region: { shape: [[a, b], [, c]] } }, stretch) {
  const factor = [Math.sqrt(a), b / Math.sqrt(a), 0, Math.sqrt(c - (b * b) / a)];
  return svg("circle", { class: "line", r: 1, transform: `scale(${stretch}) matrix(${factor} ${position})` });
}

// `unit` is the size of a pixel of the screen, so that marks keep their size at any zoom.
function marks(result, unit, { regions = true, tracing = true, numbers = true, chosen = null } = {}) {
  const stretch = stretchOf(result);
  const at = result.landmarks.map(({ position }) => position.map((value, axis) => value * stretch[axis]));
  const trusted = result.verdict !== "reject";
  const lines = tracing && trusted ? about.tracing : [];
  const points = result.landmarks.map((landmark, index) => {
    const [cx, cy] = at[index];
    const label = { x: cx + 5 * unit, y: cy - 4 * unit, "font-size": 12 * unit, "stroke-width": 2.5 * unit };
    return svg(
      "g",
      { class: landmark.status },
      regions && trusted && landmark.status !== "corrected" && region(landmark, stretch),
      index === chosen && svg("circle", { class: "line", cx, cy, r: 11 * unit, "stroke-dasharray": "3 2" }),
      svg("circle", { class: "dot", cx, cy, r: 2.5 * unit }),
      svg("circle", { class: "handle", cx, cy, r: 9 * unit, "data-index": index }, svg("title", {}, landmark.name)),
      numbers && svg("text", label, String(index + 1)),
    );
  });
  return [...lines.map((line) => svg("polyline", { class: "line tracing", points: line.map((index) => at[index]).join(" ") })), ...points];
}
