// Fetches what the panes lack. Each has its own lane, so that a slow model holds up no other.

import { work } from "./api.js";
import { placementOf } from "./geometry.js";
import { Lane } from "./lane.js";
import { keep, nextPiece } from "./pieces.js";
import { changed, onChange, requestOf, state } from "./state.js";

const SETTLING_MS = 400;
const lanes = new Map();
let settledKey = null;
let settling = 0;
let isSettled = false; // the user has changed nothing for a moment
let isEstimating = false;

const keyOf = (pane) => JSON.stringify(requestOf(pane));
// All that a description depends on: the strength and the dial are not among it.
const outlineOf = ({ file, time, settings: { model, scale, size } }) =>
  JSON.stringify([file, time, model, scale, size]);
const lacking = (layer, covered = 0) => nextPiece(layer, placementOf(layer.size, covered));
const lackingOnScreen = (layer) => lacking(layer, state.wiping ? state.wipe : 0);

/** Whether work that is not urgent may start. */
export const isQuiet = () =>
  isSettled && !isEstimating && Boolean(state.pane.earlier || failureOf(state.pane));
export const hasEstimate = (pane) =>
  pane.estimate?.key === keyOf(pane) && pane.estimate.format === state.format;
export const failureOf = (pane) => (pane.failure?.key === keyOf(pane) ? pane.failure.text : null);

/** The share of the pane's view that is computed: 1 if all is, and null if it is not yet known. */
export function progressOf(pane) {
  if (failureOf(pane)) return 1;
  if (pane.layer?.key !== keyOf(pane)) return null;
  const next = lackingOnScreen(pane.layer);
  return next ? Math.min(next.done + next.adds * pane.share, 0.99) : 1;
}

export function lanczosOf({ request: { file, time }, size }) {
  const request = { file, time, size };
  return { key: JSON.stringify(request), size, path: "lanczos", request };
}

async function fetchPiece(layer, box, signal, onProgress) {
  const { reduction } = placementOf(layer.size);
  const image = await work(layer.path, { ...layer.request, box, reduction }, signal, onProgress);
  keep(layer, box, reduction, await createImageBitmap(image));
}

/** A job whose error shows in the pane. */
function jobFor(pane, run, isWanted = () => true) {
  const key = keyOf(pane);
  return {
    isWanted: () => key === keyOf(pane) && isWanted(),
    run: (signal) =>
      run(signal).catch((error) => {
        if (!signal.aborted) pane.failure = { key, text: error.message };
      }),
  };
}

function nextForPane(pane) {
  if (failureOf(pane)) return null;
  const [key, request] = [keyOf(pane), requestOf(pane)];
  // A reply for another file has no place in the pane. One for older settings is worth showing.
  const update = (changes) => {
    if (request.file === state.file.id) Object.assign(pane, changes);
    changed();
  };
  // What the wipe covers comes last, so that it is there when the wipe moves.
  let piece = pane.layer?.key === key && lackingOnScreen(pane.layer);
  if (piece === null && isSettled) piece = lacking(pane.layer);
  const isInView = () => !piece || piece.isInView(placementOf(pane.layer.size));
  const fill = async (layer, signal) => {
    pane.share = 0;
    if (piece) await fetchPiece(layer, piece.box, signal, (share) => update({ share }));
    update({ earlier: layer, share: 0 });
  };
  const fetchPlan = async (signal) =>
    update({ plan: { key, ...(await work("plan", request, signal)) } });

  // One job goes all the way, so that a moving slider shows each result that it starts.
  const refresh = async (signal) => {
    const isKnown = pane.layer && outlineOf(pane.layer.request) === outlineOf(request);
    const about = isKnown ? pane.about : await work("describe", request, signal);
    if (request.file !== state.file.id) return;
    const layer = { key, size: about.result, path: "region", request };
    update({ about, layer });
    piece = lackingOnScreen(layer);
    await Promise.all([fill(layer, signal), fetchPlan(signal)]);
  };
  const { format } = state;
  const fetchEstimate = async (signal) => {
    isEstimating = true;
    const reply = work("estimate", { ...request, format }, signal);
    update({ estimate: { key, format, ...(await reply.finally(() => (isEstimating = false))) } });
  };

  if (pane.layer?.key !== key) return jobFor(pane, refresh, () => !pane.layer || isInView());
  if (pane.plan?.key !== key) return jobFor(pane, fetchPlan);
  // An estimate times small samples, so it waits until the user and all other work are at rest.
  const isAtRest = isSettled && !state.isSaving && Lane.busy === 0;
  if (pane === state.pane && isAtRest && !hasEstimate(pane)) {
    return jobFor(pane, fetchEstimate, () => isSettled);
  }
  return piece && jobFor(pane, (signal) => fill(pane.layer, signal), () => !pane.layer || isInView());
}

/** Lanczos is also what shows where a result is still to come. */
const lanczosLane = new Lane(() => {
  for (const pane of state.panes.filter((each) => each.layer && !failureOf(each))) {
    const layer = lanczosOf(pane.layer);
    const piece = lacking(layer);
    if (piece) return jobFor(pane, (signal) => fetchPiece(layer, piece.box, signal));
  }
});

onChange(() => {
  if (!state.file) return;
  const { centre, zoom, viewport, format } = state;
  const key = JSON.stringify([keyOf(state.pane), centre, zoom, viewport, format]);
  if (key !== settledKey) {
    [settledKey, isSettled] = [key, false];
    clearTimeout(settling);
    settling = setTimeout(() => {
      isSettled = true;
      changed();
    }, SETTLING_MS);
  }
  for (const [pane, lane] of lanes) {
    if (state.panes.includes(pane)) continue;
    lane.stop();
    lanes.delete(pane);
  }
  for (const pane of state.panes) {
    if (!lanes.has(pane)) lanes.set(pane, new Lane(() => nextForPane(pane)));
    lanes.get(pane).advance();
  }
  lanczosLane.advance();
});
