// How much the model helps, in words and as a chart of the points moved on each image.

import { counted, html, svg } from "./dom.js";

const error = ({ mean, unit }) => `${mean.toFixed(unit === "mm" ? 2 : 1)} ${unit}`;

function chart(scores) {
  const width = 100 / Math.max(scores.length, 20);
  const bars = scores.map(({ number, moved, points, assisted }, n) => {
    const height = Math.max((40 * moved) / (points || 1), 0.5);
    const title = svg("title", {}, `Image ${number + 1}: ${moved} of ${points} points placed or moved`);
    return svg(
      "rect",
      { class: assisted ? "assisted" : "unassisted", x: n * width, y: 40 - height, width: 0.8 * width, height },
      title,
    );
  });
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: "0 0 100 40",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Points moved on each image",
    },
    bars,
  );
}

/** @param {any} progress what `apps/studio/progress.py` gives */
export function progressOf({ scores, unassisted, assisted, levelled, calibration }) {
  if (!scores.length) return [html("small", {}, "The model learns from each image that is done.")];
  const line = (...text) => html("small", {}, text);
  return [
    html("h3", {}, "Points you placed or moved"),
    chart(scores),
    unassisted &&
      line(
        html("strong", {}, error(unassisted)),
        ` mean error before training on them, on ${counted(unassisted.images, "image")} that you labelled unaided.`,
      ),
    assisted &&
      line(
        "At least ",
        html("strong", {}, error(assisted)),
        ` on the last ${counted(assisted.images, "image")} with suggestions, where a point that you left counts as exact.`,
      ),
    levelled &&
      line(
        html("strong", {}, "More labels have stopped helping."),
        " The last ten images needed about as many moves as the ten before.",
      ),
    line(`Unaided labels for calibration: ${calibration.images} of ${calibration.needed}.`),
  ];
}
