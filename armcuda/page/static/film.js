// The slider that picks a film's frame.

import { $, clamp, setSlider, setText } from "./dom.js";
import { changed, onFrame, state } from "./state.js";

const film = () => state.panes.find((pane) => pane.about)?.about.film;
const frameNow = () => Math.round(state.time * film().rate);
const showFrame = (frame) => changed({ time: clamp(frame, 0, film().frames - 1) / film().rate });

export const stepFrame = (step) => film() && showFrame(frameNow() + step);

function clock(seconds) {
  const [hours, rest] = [Math.floor(seconds / 3600), new Date(seconds * 1000).toISOString()];
  return (hours ? `${hours}:` : "") + rest.slice(14, 22);
}

$("#time").oninput = ({ target }) => showFrame(target.valueAsNumber);

onFrame(() => {
  $("#film").hidden = !film();
  if (!film()) return;
  const { frames, rate } = film();
  setSlider($("#time"), frameNow(), frames - 1, clock(state.time));
  setText($("#clock"), `${clock(state.time)} / ${clock(frames / rate)}`);
});
