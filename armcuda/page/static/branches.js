// The colours and names of a model's branches.

// The hues of the command's map, made softer.
const GREEN = [52, 199, 123];
const RAMP = [[66, 133, 244], [250, 200, 50], [240, 82, 82]];

/** Interpolation is green, and the networks go from blue through yellow to red, the widest. */
export function branchColour(branch, count) {
  if (branch === 0) return GREEN;
  const place = count > 2 ? (2 * (branch - 1)) / (count - 2) : 2;
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  return low.map((level, i) => level + (high[i] - level) * (place % 1));
}

export const branchName = (branch) => (branch === 0 ? "Interpolated" : `Branch ${branch}`);
