// Draws one pane's canvas: Lanczos, the result and the map of branches.

import { branchColour } from "./branches.js";
import { clamp } from "./dom.js";
import { placementOf } from "./geometry.js";
import { lanczosOf } from "./loading.js";
import { nextPiece, piecesInView } from "./pieces.js";
import { state } from "./state.js";

const MAP_OPACITY = 0.4; // as in the command's map
const maps = new WeakMap();
const drawn = new WeakMap(); // what each canvas shows

const checks = new OffscreenCanvas(24, 24);
{
  const context = checks.getContext("2d");
  context.fillStyle = "#8884";
  context.fillRect(0, 0, 12, 12);
  context.fillRect(12, 12, 12, 12);
}

/** `split` is where the result starts, as a share of the width. */
export function draw(canvas, pane, split, overview) {
  const { layer, earlier, plan } = pane;
  if (!layer) {
    drawn.delete(canvas);
    return canvas.getContext("2d").reset();
  }
  const whole = rectangle([0, 0, ...layer.size], placementOf(layer.size));
  const underlay = overview ? [{ ...overview, at: whole, smooth: true }] : [];
  const lanczos = [layer, earlier].filter(Boolean).map(lanczosOf);
  const before = split > 0 ? stack(lanczos, 0, underlay) : [];
  const after = split < 1 ? stack([layer, earlier, ...lanczos].filter(Boolean), split, underlay) : [];
  const map = state.mapped && plan?.branches ? plan : null;

  // Without a GPU a redraw takes time from the model, so most changes must not cause one.
  const scene = JSON.stringify([state.viewport, whole, split, before, after, map?.key]);
  if (drawn.get(canvas) === scene) return;
  drawn.set(canvas, scene);

  const context = canvas.getContext("2d");
  const [left, right] = [whole[0], whole[0] + whole[2]];
  const edge = clamp(Math.round(split * canvas.width), left, right);
  context.reset();
  for (const [pictures, from, to] of [[before, left, edge], [after, edge, right]]) {
    context.save();
    context.beginPath();
    context.rect(from, whole[1], to - from, whole[3]);
    context.clip();
    for (const { image, at, smooth } of pictures) {
      if (pane.about.hasAlpha) context.clearRect(...at);
      context.imageSmoothingEnabled = smooth;
      context.drawImage(image, ...at);
    }
    if (map && pictures === after) drawMap(context, map, whole);
    context.restore();
  }
  if (!pane.about.hasAlpha) return;
  context.globalCompositeOperation = "destination-over";
  context.fillStyle = context.createPattern(checks, "repeat");
  context.fillRect(...whole);
}

/** What to draw, from the bottom up. Each layer shows only where those before it have gaps. */
function stack([layer, ...others], covered, underlay) {
  if (!layer) return underlay;
  const place = placementOf(layer.size, covered);
  const own = piecesInView(layer, place).map(({ id, box, bitmap }) => {
    return { id, image: bitmap, at: rectangle(box, place), smooth: place.factor < 1 };
  });
  if (!nextPiece(layer, place)) return own;
  return [...stack(others.filter(({ key }) => key !== layer.key), covered, underlay), ...own];
}

/** On whole pixels, so that pieces meet without a seam. */
function rectangle(box, { corner, factor }) {
  const [left, top, right, bottom] = box.map((at, i) => corner[i % 2] + Math.round(at * factor));
  return [left, top, right - left, bottom - top];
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
