// The header's buttons, and the keys.

import { $, percent, setText } from "./dom.js";
import { stepFile } from "./files.js";
import { stepFrame } from "./film.js";
import { panBy, zoom, zoomStep, zoomTo } from "./geometry.js";
import { addPane, changed, LETTERS, onFrame, state } from "./state.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const choosePane = (index) => changed({ pane: state.panes[index] ?? state.pane });

const KEYS = {
  w: ($("#wipe").onclick = () => changed({ wiping: !state.wiping })),
  m: ($("#map").onclick = () => changed({ mapped: !state.mapped })),
  "-": ($("#zoom-out").onclick = () => zoomStep(-1)),
  "+": ($("#zoom-in").onclick = () => zoomStep(1)),
  "=": () => zoomStep(1),
  1: ($("#zoom").onclick = () => zoomTo(1)),
  0: ($("#fit").onclick = () => zoomTo(null)),
  n: addPane,
  o: () => $("#picker").click(),
  k: () => stepFile(-1),
  j: () => stepFile(1),
  ",": () => stepFrame(-1),
  ".": () => stepFrame(1),
  "?": () => $("#keys").togglePopover(),
  ...Object.fromEntries(LETTERS.map((letter, i) => [letter.toLowerCase(), () => choosePane(i)])),
};

let isTabbing = false;
addEventListener("pointerdown", () => (isTabbing = false));

function actionOf({ key, target, shiftKey }) {
  if (target.matches("[type=text], select") || target.closest("#models")) return null;
  // The space bar presses a button only for somebody who came to it by keyboard.
  if (key === " " && !(isTabbing && target.matches("button"))) return () => changed({ peeking: true });
  if (key in ARROWS && target.matches("body, #stage, .tools *")) {
    return () => panBy(ARROWS[key].map((sign, i) => (sign * state.viewport[i]) / (shiftKey ? 2 : 10)));
  }
  return KEYS[key.toLowerCase()];
}

addEventListener("keydown", (event) => {
  isTabbing ||= event.key === "Tab";
  if (!state.file || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("keyup", (event) => {
  if (event.key !== " " || !state.peeking) return;
  event.preventDefault();
  changed({ peeking: false });
});
addEventListener("blur", () => changed({ peeking: false }));

onFrame(() => {
  if (!state.file) return;
  const { about } = state.pane;
  document.title = `${state.file.name} – armcuda`;
  setText($("#name"), state.file.name);
  const sizes = about ? [about.source, about.result].map((size) => size.join(" × ")) : [];
  setText($("#sizes"), sizes.join(" → "));
  setText($("#zoom"), about ? percent(zoom()) : "100%");
  $("#wipe").ariaPressed = state.wiping;
  $("#map").ariaPressed = state.mapped;
  $("#fit").ariaPressed = state.zoom === null;
});
