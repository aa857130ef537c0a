// The active pane's dial.

import { $, checkRadio, percent, setSlider, setText } from "./dom.js";
import { onFrame, set, state } from "./state.js";

export const NO_DIAL = { eta: undefined, budget: undefined, branch: undefined };

// Twelve steps to a decade, from 0.01 to 1000. JSON has no infinity, so it travels as "inf".
const ETAS = [0, ...Array.from({ length: 61 }, (_, i) => +(10 ** (i / 12 - 2)).toPrecision(2)), "inf"];

/** For each kind: the slider's stops, where it starts, and how a value reads. */
const DIALS = {
  eta: {
    hint: "How many full runs one dB is worth to you.",
    stops: () => ETAS,
    start: () => undefined,
    text: (eta) => (eta === "inf" ? "∞" : `${+eta.toPrecision(3)}`),
  },
  budget: {
    hint: "The largest share of the full work to spend.",
    stops: () => Array.from({ length: 101 }, (_, i) => i / 100),
    start: ({ plan }) => Math.min(Math.ceil((plan?.work ?? 1) * 100) / 100, 1),
    text: percent,
  },
  branch: {
    hint: "One branch everywhere. 0 only interpolates.",
    stops: ({ about }) => [...Array(about?.branches || 1).keys()],
    start: ({ about }) => (about?.branches || 1) - 1,
    text: String,
  },
};

/** With nothing set, a model takes its own eta. One without tables has none, and runs in full. */
function dialOf({ settings, about }) {
  const kind = Object.keys(DIALS).find((name) => settings[name] !== undefined);
  if (kind) return { kind, value: settings[kind], isSet: true };
  return about?.eta === null ? { kind: "budget", value: 1 } : { kind: "eta", value: about?.eta ?? "inf" };
}

$("#dials").onchange = ({ target: { value: kind } }) =>
  set({ ...NO_DIAL, [kind]: DIALS[kind].start(state.pane) });
$("#dial").oninput = ({ target }) => {
  const { kind } = dialOf(state.pane);
  set({ ...NO_DIAL, [kind]: DIALS[kind].stops(state.pane)[target.value] });
};
$("#reset").onclick = () => {
  set(NO_DIAL);
  $("#dial").focus();
};

onFrame(() => {
  if (!state.file) return;
  const { kind, value, isSet } = dialOf(state.pane);
  const { hint, stops, text } = DIALS[kind];
  const all = stops(state.pane);
  const place = all.findIndex((stop) => stop === "inf" || stop >= value);
  checkRadio($("#dials"), kind);
  $("#dials [value=eta]").disabled = state.pane.about?.eta === null;
  setSlider($("#dial"), place < 0 ? all.length - 1 : place, all.length - 1, `${kind} ${text(value)}`);
  setText($("#dial-value"), state.pane.about ? text(value) : "");
  setText($("#dial-hint"), hint);
  $("#reset").hidden = !isSet;
});
