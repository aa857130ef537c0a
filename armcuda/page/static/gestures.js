// The mouse, the wheel and fingers on the picture.

import { $, clamp } from "./dom.js";
import { limitedZoom, panBy, panTo, zoom, zoomTo } from "./geometry.js";
import { changed, state } from "./state.js";

// The zoom snaps to whole numbers. This is where a gesture has got to between them.
let gesture = { wanted: 1, shown: 1 };

function zoomBy(factor, view, [x, y]) {
  const wanted = limitedZoom((gesture.shown === zoom() ? gesture.wanted : zoom()) * factor);
  zoomTo(wanted, fromCentre(view, x, y));
  gesture = { wanted, shown: zoom() };
}

function fromCentre(view, x, y) {
  const { left, top, width, height } = view.getBoundingClientRect();
  return [x - left - width / 2, y - top - height / 2].map((at) => at * devicePixelRatio);
}

/** Calls `move` with the pointer's place, as shares of `area`, while `handle` is held. */
function onDrag(handle, area, move) {
  handle.onpointermove = (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const { left, top, width, height } = area.getBoundingClientRect();
    move([(event.clientX - left) / width, (event.clientY - top) / height]);
  };
  handle.onpointerdown = (event) => {
    handle.setPointerCapture(event.pointerId);
    handle.onpointermove(event);
  };
}

export const watchNavigator = (navigator) => onDrag(navigator, navigator, panTo);

export function watchPane(view, pane) {
  const canvas = $("canvas", view);
  const pointers = new Map();
  const middle = () => {
    const [a, b = a] = pointers.values();
    return { at: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], span: Math.hypot(a[0] - b[0], a[1] - b[1]) };
  };
  view.onpointerdown = () => changed({ pane });
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = middle();
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const after = middle();
    panBy(before.at.map((at, i) => (at - after.at[i]) * devicePixelRatio));
    if (before.span) zoomBy(after.span / before.span, view, after.at);
  };
  canvas.ondblclick = (event) =>
    zoomTo(state.zoom === 1 ? 2 : 1, fromCentre(view, event.clientX, event.clientY));
  view.addEventListener("wheel", (event) => {
    event.preventDefault();
    // A pinch on a touchpad comes as small steps with the control key.
    const unit = event.deltaMode ? 33 : event.ctrlKey ? 3 : 1;
    zoomBy(2 ** (clamp(-event.deltaY * unit, -120, 120) / 150), view, [event.clientX, event.clientY]);
  }, { passive: false });

  const wipe = $(".wipe", view);
  const moveWipe = (share) => changed({ wipe: clamp(share, 0, 1) });
  onDrag(wipe, view, ([x]) => moveWipe(x));
  wipe.onkeydown = (event) => {
    const step = { ArrowLeft: -0.02, ArrowRight: 0.02, Home: -1, End: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    moveWipe(state.wipe + step);
  };
}
