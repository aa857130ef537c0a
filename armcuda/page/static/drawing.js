// Draws one pane's canvas: Lanczos, the result and the map of branches.

import { branchColour } from "./branches.js";
import { placementOf } from "./geometry.js";
import { lanczosOf } from "./loading.js";
import { piecesInView } from "./pieces.js";
import { state } from "./state.js";

const MAP_OPACITY = 0.4; // as in the command's map
const maps = new WeakMap();

const checks = new OffscreenCanvas(24, 24);
{
  const context = checks.getContext("2d");
  context.fillStyle = "#8884";
  context.fillRect(0, 0, 12, 12);
  context.fillRect(12, 12, 12, 12);
}

/** `split` is where the result starts, as a share of the width. */
export function draw(canvas, pane, split, overview) {
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  if (!pane.layer) return;
  const place = placementOf(pane.layer.size);
  const whole = rectangle([0, 0, ...pane.layer.size], place);
  context.imageSmoothingEnabled = true;
  if (overview) context.drawImage(overview, ...whole);
  if (pane.earlier) drawLayer(context, lanczosOf(pane.earlier));
  drawLayer(context, lanczosOf(pane.layer));

  context.save();
  const left = Math.max(Math.round(split * canvas.width), whole[0]);
  context.beginPath();
  context.rect(left, whole[1], Math.max(whole[0] + whole[2] - left, 0), whole[3]);
  context.clip();
  if (pane.earlier && pane.earlier.key !== pane.layer.key) drawLayer(context, pane.earlier);
  drawLayer(context, pane.layer);
  if (state.mapped && pane.plan?.branches) drawMap(context, pane.plan, whole);
  context.restore();

  context.save();
  context.globalCompositeOperation = "destination-over";
  context.fillStyle = context.createPattern(checks, "repeat");
  context.fillRect(...whole);
  context.restore();
}

/** On whole pixels, so that pieces meet without a seam. */
function rectangle(box, { corner, factor }) {
  const [left, top, right, bottom] = box.map((at, i) => corner[i % 2] + Math.round(at * factor));
  return [left, top, right - left, bottom - top];
}

function drawLayer(context, layer) {
  const place = placementOf(layer.size);
  context.imageSmoothingEnabled = place.factor < 1;
  for (const { box, bitmap } of piecesInView(layer, place)) {
    context.clearRect(...rectangle(box, place)); // or what is beneath would show through alpha
    context.drawImage(bitmap, ...rectangle(box, place));
  }
}

function drawMap(context, plan, [left, top, width, height]) {
  if (!maps.has(plan)) maps.set(plan, mapImage(plan));
  const map = maps.get(plan);
  const [across, down] = plan.source.map((side) => plan.patch / side);
  Object.assign(context, { imageSmoothingEnabled: false, globalAlpha: MAP_OPACITY });
  context.drawImage(map, left, top, map.width * across * width, map.height * down * height);
}

/** One pixel for each patch. */
function mapImage({ branches, grid, shares }) {
  const image = new ImageData(...grid);
  const colours = shares.map((_, branch) => [...branchColour(branch, shares.length), 255]);
  const letters = atob(branches);
  for (let i = 0; i < letters.length; i++) image.data.set(colours[letters.charCodeAt(i)], 4 * i);
  const canvas = new OffscreenCanvas(...grid);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
