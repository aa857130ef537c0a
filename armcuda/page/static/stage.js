// The panes with their labels, and the small navigator in the corner.

import { work } from "./api.js";
import { $, paint, percent, setText } from "./dom.js";
import { draw } from "./drawing.js";
import { centre, extent, placementOf, zoom } from "./geometry.js";
import { watchNavigator, watchPane } from "./gestures.js";
import { Lane } from "./lane.js";
import { failureOf, progressOf } from "./loading.js";
import { startFrame } from "./pieces.js";
import { changed, LETTERS, onChange, onFrame, state } from "./state.js";

const OVERVIEW_SIDE = 512;
const views = new Map();
const overview = { canvas: $("#navigator canvas"), file: null, time: null, isDrawn: false };
const hasOverview = () => overview.file === state.file && overview.isDrawn;

function newView(pane) {
  const view = $("#pane").content.firstElementChild.cloneNode(true);
  $(".failure button", view).onclick = () => {
    pane.failure = null;
    changed();
  };
  watchPane(view, pane);
  $("#panes").append(view);
  return view;
}

/** Keeps one element for each pane, and measures them before anything is fetched. */
export function layOut() {
  for (const [pane, view] of views) {
    if (state.panes.includes(pane)) continue;
    view.remove();
    views.delete(pane);
  }
  for (const pane of state.panes) if (!views.has(pane)) views.set(pane, newView(pane));
  const { width, height } = $(".pane").getBoundingClientRect();
  const viewport = [width, height].map((side) => Math.max(Math.ceil(side * devicePixelRatio), 1));
  if (`${viewport}` !== `${state.viewport}`) changed({ viewport });
}

function labelOf(pane) {
  if (!pane.layer) return "…";
  const { strength, eta, budget, branch } = pane.layer.request.settings;
  const options = Object.entries({ strength, eta, budget, branch });
  const words = options.flatMap(([name, value]) => (value === undefined ? [] : `${name} ${value}`));
  const { factor } = placementOf(pane.layer.size);
  if (Math.abs(factor / zoom() - 1) > 0.01) words.push(`shown at ${percent(factor)}`);
  return [pane.about.passes, ...words].join(" · ");
}

function render(view, pane) {
  const canvas = $("canvas", view);
  const [width, height] = state.viewport;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.style.width = `${width / devicePixelRatio}px`;
  canvas.style.height = `${height / devicePixelRatio}px`;

  const [failure, progress] = [failureOf(pane), progressOf(pane)];
  const split = failure || state.peeking ? 1 : state.wiping ? state.wipe : 0;
  draw(canvas, pane, split, hasOverview() && { id: overview.time, image: overview.canvas });

  const wipe = $(".wipe", view);
  wipe.hidden = !state.wiping || state.peeking || !pane.layer || Boolean(failure);
  wipe.style.left = `${state.wipe * 100}%`;
  wipe.ariaValueNow = Math.round(state.wipe * 100);
  $(".before", view).hidden = !pane.layer || split === 0;
  $(".after", view).hidden = state.peeking;
  $(".after b", view).hidden = state.panes.length === 1;
  setText($(".after b", view), LETTERS[state.panes.indexOf(pane)]);
  setText($(".after bdi", view), failure ? "No result" : labelOf(pane));
  view.classList.toggle("active", pane === state.pane);

  view.ariaBusy = progress !== 1;
  $(".busy progress", view).value = progress ?? 0;
  setText($(".busy span", view), progress === null ? "Opening…" : percent(progress));
  $(".failure", view).hidden = !failure;
  setText($(".failure p", view), failure ?? "");
}

function renderNavigator() {
  const [[x, y], [width, height]] = [centre(), extent()];
  $("#navigator").hidden = !hasOverview() || width * height === 1;
  for (const [name, share] of Object.entries({ left: x, top: y, width, height })) {
    $("#navigator div").style[name] = `${share * 100}%`;
  }
}

const overviewLane = new Lane(() => {
  const { file, time } = state;
  const pane = state.panes.find((each) => each.earlier);
  if (!pane || (overview.file === file && overview.time === time)) return null;
  const shrink = Math.min(OVERVIEW_SIDE / Math.max(...pane.earlier.size), 1);
  const size = pane.earlier.size.map((side) => Math.ceil(side * shrink));
  const request = { file: file.id, time, size, box: [0, 0, ...size], reduction: 1 };
  return {
    isWanted: () => true,
    async run(signal) {
      const image = await work("lanczos", request, signal).catch(() => null); // the pane says why
      if (image) paint(overview.canvas, image);
      Object.assign(overview, { file, time, isDrawn: Boolean(image) });
    },
  };
});

watchNavigator($("#navigator"));
new ResizeObserver(layOut).observe($("#panes"));
addEventListener("resize", layOut); // another screen may have other pixels
onChange(() => {
  if (views.size !== state.panes.length) layOut();
  overviewLane.advance();
});
onFrame(() => {
  if (!state.file) return;
  startFrame();
  for (const [pane, view] of views) render(view, pane);
  renderNavigator();
});
