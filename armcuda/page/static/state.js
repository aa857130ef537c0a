// All that the page shows. A handler changes it and calls `changed`, and each part redraws itself.

export const LETTERS = ["A", "B", "C", "D"];

export const state = {
  session: null, // from the server: files, models, formats and limits
  file: null,
  time: 0, // in a film, in seconds
  panes: [],
  pane: null, // the one that the controls edit
  viewport: [1, 1], // a pane's size, in the screen's own pixels
  centre: [0.5, 0.5], // of the view, as shares of the picture's sides
  zoom: 1, // screen pixels to one of the largest result; null fits the picture
  wipe: 0.5,
  wiping: true,
  peeking: false, // at Lanczos alone
  mapped: false,
  isSaving: false,
  format: undefined, // to save in, if not the file's own
};

const listeners = [];
let queued = false;

export const onChange = (listener) => listeners.push(listener);

export function changed(changes = {}) {
  Object.assign(state, changes);
  if (queued) return;
  queued = true;
  queueMicrotask(() => {
    queued = false;
    for (const listener of listeners) listener();
  });
}

/** Calls `draw` after a change, at most once for each frame of the screen. */
export function onFrame(draw) {
  let waiting = false;
  onChange(() => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  });
}

/** What the server needs to make this pane's result. */
export const requestOf = (pane) => ({
  file: state.file.id,
  time: state.time,
  settings: pane.settings,
});

/** Changes the active pane's options. One that is undefined goes back to its default. */
export function set(options) {
  state.pane.settings = { ...state.pane.settings, ...options };
  changed();
}

export function showFile(file) {
  for (const pane of state.panes) Object.assign(pane, nothingShown());
  changed({ file, time: 0, centre: [0.5, 0.5] });
}

/** The new pane starts as a copy of the active one. Side by side, a wipe is in the way. */
export function addPane() {
  if (state.panes.length === LETTERS.length) return;
  const { settings = {}, layer = null, about = null } = state.pane ?? {};
  const pane = { ...nothingShown(), settings, layer, about };
  state.panes.push(pane);
  changed({ pane, wiping: state.panes.length === 1 || (state.panes.length > 2 && state.wiping) });
}

export function removePane() {
  const index = state.panes.indexOf(state.pane);
  const panes = state.panes.toSpliced(index, 1);
  changed({ panes, pane: panes[Math.max(index - 1, 0)], wiping: state.wiping || panes.length === 1 });
}

const nothingShown = () => ({
  about: null, // the server's description of the latest settings
  layer: null, // their result: see pieces.js
  earlier: null, // the last layer that got pixels, which shows until the new one has them
  plan: null,
  estimate: null,
  failure: null,
  share: 0, // of the piece that is being computed
});
