// Measurements of points that have been moved. `measuring/values.py` defines them, and a test holds the two equal.

const minus = (a, b) => b.map((value, axis) => a[axis] - value);
const dot = (u, v) => u.reduce((sum, value, axis) => sum + value * v[axis], 0);
const cross = (u, v) => u[0] * v[1] - u[1] * v[0];

function evaluate([kind, parts], points) {
  if (Array.isArray(parts[0])) {
    const [first, ...rest] = parts.map((part) => evaluate(part, points));
    return kind === "ratio" ? first / rest[0] : kind === "difference" ? first - rest[0] : rest.reduce((a, b) => a + b, first);
  }
  const at = parts.map((index) => points[index]);
  const line = minus(at.at(-1), at.at(-2));
  const length = Math.hypot(...line);
  if (kind === "distance") return length;
  if (kind === "forward") return line[0] < 0 ? -length : length;
  if (kind === "offset") return cross(minus(at[0], at[1]), line) / length;
  const other = minus(at[1], at[0]);
  const angle = (Math.acos(Math.min(Math.max(dot(other, line) / (length * Math.hypot(...other)), -1), 1)) * 180) / Math.PI;
  return kind === "turn" && cross(other, line) < 0 ? -angle : angle;
}

const pixelOf = (result) => result.spacing_mm ?? result.pixel_aspect ?? result.size.map(() => 1);
const isVolume = (result) => result.size.length > 2;

// The model's own entries stand where nothing that they rest on has changed. The others have no interval.
function measurementsOf(result, original) {
  const scale = [...pixelOf(result)];
  const [a, b, c] = about.clockwise.map((index) => result.landmarks[index].position);
  if (a && cross(minus(b, a), minus(c, a)) < 0) scale[0] *= -1;
  const points = result.landmarks.map(({ position }) => position.map((value, axis) => value * scale[axis]));
  const rescaled = String(result.spacing_mm) !== String(original.spacing_mm);
  return about.measurements.flatMap(({ name, term, unit, classes, landmarks, signed }) => {
    if (signed && isVolume(result)) return [];
    const moved = landmarks.map((index) => result.landmarks[index].status === "corrected");
    if (!moved.includes(true) && !(rescaled && unit === "mm")) return original.measurements.filter((each) => each.name === name);
    if ((unit === "mm" && !result.spacing_mm) || (result.verdict === "reject" && moved.includes(false))) return [];
    const value = Number(evaluate(term, points).toFixed(unit === "ratio" ? 4 : 2));
    const fits = classes.find(({ from = -Infinity, to = Infinity }) => from <= value && value <= to);
    const doubted = landmarks.map((index) => result.landmarks[index]).filter(({ status }) => ["hidden", "outside"].includes(status));
    return [{ name, value, unit, interval: null, class: fits?.name, possible_classes: [], rests_on: doubted.map((each) => each.name) }];
  });
}
