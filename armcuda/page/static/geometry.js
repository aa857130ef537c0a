// Where the picture lies in a pane, and zooming and panning. Lengths are the screen's own pixels.

import { clamp } from "./dom.js";
import { changed, state } from "./state.js";

const STEPS = [1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/** All panes show the same part of the picture, so the largest result sets the zoom. */
function largest() {
  const sizes = state.panes.flatMap((pane) => (pane.layer ? [pane.layer.size] : []));
  return sizes.reduce((most, size) => (size[1] > most[1] ? size : most), sizes[0] ?? [1, 1]);
}

/** Enlarging by a fraction would make pixels unequal. */
const whole = (zoom) => (zoom > 1 ? Math.floor(zoom) : zoom);
const fitting = () => whole(Math.min(...largest().map((side, i) => state.viewport[i] / side)));
export const zoom = () => state.zoom ?? fitting();

/** Stops the picture's edges from coming into view, or centres it if it is small. */
const within = (centre, sides) =>
  centre.map((share, i) => {
    const margin = Math.min(state.viewport[i] / 2 / sides[i], 0.5);
    return clamp(share, margin, 1 - margin);
  });

const shownSides = () => largest().map((side) => side * zoom());
export const centre = () => within(state.centre, shownSides());
/** The shares of the picture's sides that are in view. */
export const extent = () => shownSides().map((side, i) => Math.min(state.viewport[i] / side, 1));

/**
 * For a result of this size: its corner, its own zoom, its part in view and its reduction.
 * `covered` is the share of the pane's width that hides it, on the left.
 */
export function placementOf(size, covered = 0) {
  const factor = (zoom() * largest()[1]) / size[1];
  const corner = centre().map((share, i) =>
    Math.round(state.viewport[i] / 2 - share * size[i] * factor),
  );
  const first = [covered * state.viewport[0], 0];
  const start = corner.map((at, i) => clamp(Math.floor((first[i] - at) / factor), 0, size[i]));
  const end = corner.map((at, i) => Math.min(Math.ceil((state.viewport[i] - at) / factor), size[i]));
  const reduction = 2 ** clamp(Math.floor(Math.log2(1 / factor)), 0, 10);
  return { corner, factor, box: [...start, ...end], reduction };
}

export function panTo(shares) {
  changed({ centre: within(shares, shownSides()) });
}

export function panBy(offset) {
  const sides = shownSides();
  panTo(centre().map((share, i) => share + offset[i] / sides[i]));
}

/** Keeps the point at `anchor`, measured from the pane's centre, where it is. */
export function zoomTo(wanted, anchor = [0, 0]) {
  panBy([0, 0]);
  const before = shownSides();
  const nearest = wanted > 0.85 ? Math.round(wanted) : wanted;
  state.zoom = wanted === null || (nearest <= fitting() && nearest < 1) ? null : nearest;
  const after = shownSides();
  panTo(state.centre.map((share, i) => share + anchor[i] / before[i] - anchor[i] / after[i]));
}

export const limitedZoom = (wanted) => clamp(wanted, Math.min(fitting(), 1), STEPS.at(-1));

export function zoomStep(direction) {
  const now = zoom();
  const step = direction > 0 ? STEPS.find((s) => s > now) : STEPS.findLast((s) => s < now);
  zoomTo(limitedZoom(step ?? now));
}
