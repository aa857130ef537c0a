// Starts the page. Each part connects itself to the state when it is imported.

import "./cost.js";
import "./toolbar.js";
import { ask } from "./api.js";
import { listModels } from "./controls.js";
import { $, notice, setText } from "./dom.js";
import { listFiles } from "./files.js";
import { follow } from "./saving.js";
import { layOut } from "./stage.js";
import { addPane, state } from "./state.js";

addPane();
try {
  state.session = await ask("GET", "session");
  setText($("#limit"), state.session.limit);
  listModels();
  listFiles();
  layOut();
  for (const problem of state.session.problems) notice(problem);
  follow();
} catch (error) {
  document.body.className = "empty";
  notice(error.message);
}
