// The active pane's model, scale and strength, and the tabs that choose the pane.

import { ask } from "./api.js";
import { NO_DIAL } from "./dial.js";
import { $, checkRadio, element, setSlider, setText } from "./dom.js";
import { addPane, changed, LETTERS, onFrame, removePane, set, state } from "./state.js";

const AUTOMATIC = { name: "Automatic", suits: "Chosen for each file, as the command does" };
const buttons = new Map();

function chooseModel(model) {
  // Only a budget means the same to every model.
  const { budget, strength } = model.id === "nearest" ? {} : state.pane.settings;
  set({ model: model.id, ...NO_DIAL, budget, strength });
  $("#models").hidePopover();
}

export function listModels() {
  let group;
  for (const model of [AUTOMATIC, ...state.session.models]) {
    if (model.group !== group) $("#models").append(element("h3", {}, (group = model.group)));
    const parts = [element("bdi", {}, model.name), element("p", { className: "hint" }, model.suits)];
    buttons.set(model, element("button", { onclick: () => chooseModel(model) }, ...parts));
    $("#models").append(buttons.get(model));
  }
}

/** The server reads each file for its line, so this waits until the list is first opened. */
async function describeFiles() {
  for (const [model, button] of buttons) {
    if (model.suits) continue;
    model.suits = "Reading…";
    const failed = (error) => ({ suits: error.message });
    Object.assign(model, await ask("GET", `models/${model.id}`).catch(failed));
    setText($("p", button), model.suits);
    changed();
  }
}

$("#models").ontoggle = ({ newState }) => {
  if (newState !== "open") return;
  $("#models [aria-pressed=true]").focus();
  describeFiles();
};
$("#models").onkeydown = (event) => {
  const all = [...buttons.values()];
  const here = all.indexOf(event.target);
  const next = { ArrowUp: here - 1, ArrowDown: here + 1, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  all.at(next % all.length).focus();
};

$("#scales").onchange = ({ target }) => set({ scale: Number(target.value), size: undefined });
$("#size").onchange = ({ target }) => {
  const text = target.value.trim();
  const scale = Number(text.replace(",", ".")) || undefined;
  set({ scale, size: (!scale && text) || undefined });
};
$("#strength").oninput = ({ target: { valueAsNumber: strength } }) =>
  set({ strength: strength === 1 ? undefined : strength });

const tabs = LETTERS.map((letter, index) => {
  const onchange = () => changed({ pane: state.panes[index] });
  return element("label", {}, element("input", { type: "radio", name: "pane", value: index, onchange }), letter);
});
$("#tabs").append(...tabs);
$("#add").onclick = () => {
  addPane();
  $("#model").focus();
};
$("#remove").onclick = () => {
  removePane();
  $("#stage").focus();
};

onFrame(() => {
  if (!state.file) return;
  const { settings, about } = state.pane;
  tabs.forEach((tab, index) => (tab.hidden = index >= state.panes.length));
  checkRadio($("#tabs"), state.panes.indexOf(state.pane));
  $("#add").hidden = state.panes.length === LETTERS.length;
  $("#remove").hidden = $("#tabs").hidden = state.panes.length === 1;
  $("#alone").hidden = state.panes.length > 1;

  const chosen = state.session.models.find(({ id }) => id === settings.model) ?? AUTOMATIC;
  for (const [model, button] of buttons) button.ariaPressed = model === chosen;
  const picked = chosen === AUTOMATIC && about?.default;
  setText($("#model bdi"), picked ? `Automatic: ${picked.name}` : chosen.name);
  setText($("#reason"), picked?.reason ? `Chosen because ${picked.reason}.` : chosen.suits);

  const scale = settings.size ? null : (settings.scale ?? (about && about.result[0] / about.source[0]));
  checkRadio($("#scales"), scale);
  const typed = settings.size ?? ($("#scales :checked") ? "" : (scale ?? ""));
  if (document.activeElement !== $("#size")) $("#size").value = typed;

  const { strength = 1 } = settings;
  $("#network").disabled = about?.branches === 0;
  setSlider($("#strength"), strength, 1, strength.toFixed(2));
  setText($("#strength-value"), strength.toFixed(2));
});
