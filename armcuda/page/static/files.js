// The list of files, and adding to it by dropping, pasting or choosing.

import { ask, upload, work } from "./api.js";
import { $, element, notice, paint, percent, setText } from "./dom.js";
import { Lane } from "./lane.js";
import { isQuiet } from "./loading.js";
import { changed, onChange, showFile, state } from "./state.js";

const rows = new Map();
const lackingThumbnails = new Set(); // of the rows in view

function choose(file) {
  $("input", rows.get(file)).checked = true;
  rows.get(file).scrollIntoView({ block: "nearest" });
  showFile(file);
}

export function stepFile(step) {
  const { files } = state.session;
  const file = files[files.indexOf(state.file) + step];
  if (file) choose(file);
}

/** Lists the session's new files. */
export function listFiles() {
  const { files } = state.session;
  for (const file of files.slice(rows.size)) {
    const radio = element("input", { type: "radio", name: "file", onchange: () => choose(file) });
    const parts = [radio, element("canvas"), element("bdi", {}, file.name)];
    rows.set(file, element("label", { title: file.name, file }, ...parts));
    $("#files").append(rows.get(file));
    watcher.observe(rows.get(file));
  }
  $("#files").hidden = files.length < 2;
  document.body.className = files.length ? "" : "empty";
  if (files.length && !state.file) choose(files[0]);
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    lackingThumbnails[isIntersecting ? "add" : "delete"](target);
  }
  changed();
});

const thumbnailLane = new Lane(() => {
  const [row] = lackingThumbnails;
  if (!row || !isQuiet()) return null;
  watcher.unobserve(row);
  lackingThumbnails.delete(row);
  const run = (signal) =>
    work("thumbnail", { file: row.file.id }, signal).then(
      (image) => paint($("canvas", row), image),
      (error) => Object.assign(row, { className: "unreadable", title: error.message }),
    );
  return { run, isWanted: () => true };
});
onChange(() => thumbnailLane.advance());

let copying = Promise.resolve();

/** One at a time. A file that is refused does not stop the rest. */
function add(files) {
  copying = copying.then(async () => {
    let isFirst = true;
    for await (const file of files) {
      const row = notice(`Adding ${file.name}`, "");
      const show = (share) => setText($("p", row), `Adding ${file.name}: ${percent(share)}`);
      try {
        // A server that refuses in the middle of an upload cannot tell the browser why.
        if (file.size > state.session.room) throw new Error(`${file.name}: ${state.session.full}`);
        const { added, room } = await upload(file, show);
        state.session.room = room;
        state.session.files.push(added);
        listFiles();
        if (isFirst) choose(added);
        isFirst = false;
      } catch (error) {
        notice(error.message);
      }
      row.remove();
    }
  }).catch((error) => notice(error.message));
}

/** In a folder, takes what the command would: files with a known suffix that are not hidden. */
async function* filesIn(entries, isInFolder = false) {
  const isMedia = async ({ name }) =>
    (await ask("GET", `is-media?${new URLSearchParams({ name })}`)).isMedia;
  for (const entry of entries) {
    if (isInFolder && entry.name.startsWith(".")) continue;
    if (isInFolder && entry.isFile && !(await isMedia(entry))) continue;
    if (entry instanceof File) yield entry;
    else if (entry.isFile) yield await new Promise(entry.file.bind(entry));
    else {
      const reader = entry.createReader();
      const inside = [];
      for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length; ) {
        inside.push(...some);
      }
      yield* filesIn(inside.sort((a, b) => a.name.localeCompare(b.name)), true);
    }
  }
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragenter", (event) => ($("#dropping").hidden = !hasFiles(event)));
addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
$("#dropping").ondragleave = () => ($("#dropping").hidden = true);
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  $("#dropping").hidden = true;
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const folderOrFile = (item, entry) => (entry?.isDirectory ? entry : item.getAsFile());
  add(filesIn(items.map((item) => folderOrFile(item, item.webkitGetAsEntry()))));
});
addEventListener("paste", (event) => add([...event.clipboardData.files]));
$("#open").onclick = $("#choose").onclick = () => $("#picker").click();
$("#picker").onchange = ({ target }) => {
  add([...target.files]);
  target.value = "";
};
