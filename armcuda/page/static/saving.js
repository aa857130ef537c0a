// Saving, and the command that does the same. A save goes on if the page is closed or reloaded.

import { ask } from "./api.js";
import { $, element, setText } from "./dom.js";
import { Lane } from "./lane.js";
import { changed, onChange, onFrame, state } from "./state.js";

const PAUSE_MS = 200;
let commandKey;
let formatsKey;

const isAll = () => $("#scope").value === "all";
const order = () => ({
  file: isAll() ? null : state.file.id,
  settings: { ...state.pane.settings, format: state.format },
});

const keyOfOrder = () => JSON.stringify([order(), state.session.files.length]);
const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));

async function showCommand() {
  $("#copy").disabled = true;
  await pause(); // the picture comes first
  commandKey = keyOfOrder();
  const { command = "", where = "" } = await ask("POST", "command", order()).catch(() => ({}));
  // Lines break between words only. If there is no command, the pane says why.
  const words = command.split(/(\s)/).map((word, i) => (i % 2 ? word : element("span", {}, word)));
  $("#command").replaceChildren(...words);
  setText($("#where"), where);
  setText($("#copy"), "Copy");
  $("#copy").disabled = !command;
}

const commandLane = new Lane(() => keyOfOrder() !== commandKey && { run: showCommand, isWanted: () => true });

function addLine({ text, isError }) {
  $("#lines").append(element("li", { className: isError ? "error" : "" }, text));
  $("#lines").scrollTop = $("#lines").scrollHeight;
}

function showRunning(isRunning) {
  const [from, to] = isRunning ? [$("#save"), $("#cancel")] : [$("#cancel"), $("#save")];
  const hadFocus = document.activeElement === from;
  $("#running").hidden = !isRunning;
  $("#idle").hidden = isRunning;
  if (hadFocus) to.focus();
  changed({ isSaving: isRunning });
}

/** Shows the latest save's lines and progress until it ends, after starting one if asked. */
export async function follow(newOrder) {
  $("#lines").replaceChildren();
  showRunning(Boolean(newOrder));
  try {
    if (newOrder) await ask("POST", "save", newOrder);
    for (;;) {
      const { lines, share, isRunning } = await ask("GET", `save?seen=${$("#lines").children.length}`);
      lines.forEach(addLine);
      if (!isRunning) break;
      showRunning(true);
      $("#saved").value = share;
      await pause();
    }
  } catch (error) {
    addLine({ text: error.message, isError: true });
  }
  showRunning(false);
  $("#saved").value = 0;
}

$("#save").onclick = () => follow(order());
$("#cancel").onclick = () => ask("DELETE", "save").catch(() => {}); // `follow` reports it
$("#scope").onchange = () => changed();
$("#format").onchange = ({ target }) => changed({ format: target.value || undefined });
$("#copy").onclick = async () => {
  await navigator.clipboard.writeText($("#command").textContent);
  setText($("#copy"), "Copied");
};

/** Offers the formats that suit what is to be saved. */
function listFormats() {
  const { files, formats } = state.session;
  const kinds = [...new Set((isAll() ? files : [state.file]).map((file) => file.kind))];
  if (`${kinds}` === formatsKey) return;
  formatsKey = `${kinds}`;
  const names = kinds.length === 1 ? formats[kinds[0]] : [];
  const options = names.map((name) => new Option(name.toUpperCase(), name));
  $("#format").replaceChildren(new Option("Same format", ""), ...options);
  changed({ format: names.find((name) => name === state.format) });
  $("#format").value = state.format ?? "";
}

onChange(() => {
  if (!state.file) return;
  listFormats();
  commandLane.advance();
});
onFrame(() => {
  if (!state.file) return;
  const count = state.session.files.length;
  $("#scope").hidden = count < 2;
  setText($("#scope [value=all]"), `All ${count}`);
});
