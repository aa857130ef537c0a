// The rectangles of results that have been fetched, and which one to fetch next.
//
// A layer is one whole result: {key, size, path, request}. A piece is a box of it, [left, top,
// right, bottom], at a reduction. Pieces are made of whole cells, so a pan asks for little.

const CELL = 64; // screen pixels
const LARGEST_CELL = 1024; // pixels of the result
const LARGEST_PIECE = 2_500_000; // so that a wide view fills in bit by bit
const KEPT_PIXELS = 40_000_000;

let pieces = [];
let frame = 0;
let count = 0;

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);

export function keep(layer, box, reduction, bitmap) {
  pieces.push({ id: count++, key: layer.key, box, reduction, bitmap, frame });
  let total = 0;
  pieces = pieces
    .sort((a, b) => b.frame - a.frame)
    .filter((piece) => {
      total += piece.bitmap.width * piece.bitmap.height;
      const isKept = total < KEPT_PIXELS || piece.frame === frame;
      if (!isKept) piece.bitmap.close();
      return isKept;
    });
}

/** Pieces that are not asked for from now on may be forgotten. */
export const startFrame = () => frame++;

/** Those to draw, with the ones at the right reduction last. */
export function piecesInView(layer, { box, reduction }) {
  const found = pieces.filter((piece) => piece.key === layer.key && overlap(piece.box, box));
  for (const piece of found) piece.frame = frame;
  const unfit = (piece) => (piece.reduction === reduction ? 0 : piece.reduction);
  return found.sort((a, b) => unfit(b) - unfit(a));
}

/** The next box to fetch, with the shares of the view that are done and that it adds; or null. */
export function nextPiece(layer, { box, reduction }) {
  if (box[0] >= box[2]) return null; // the wipe covers all of it
  const side = Math.min(CELL * reduction, LARGEST_CELL);
  const inCells = (each) => each.map((at, i) => (i < 2 ? Math.floor : Math.ceil)(at / side));
  const view = inCells(box);
  const had = piecesInView(layer, { box, reduction })
    .filter((piece) => piece.reduction === reduction)
    .map((piece) => inCells(piece.box));
  const isMissing = (cells) =>
    cells.every((at, i) => (i < 2 ? at >= view[i] : at <= view[i])) &&
    !had.some((each) => overlap(each, cells));

  let [cells, nearest, missing] = [null, Infinity, 0];
  for (let y = view[1]; y < view[3]; y++) {
    for (let x = view[0]; x < view[2]; x++) {
      if (!isMissing([x, y, x + 1, y + 1])) continue;
      missing++;
      const distance = Math.hypot(2 * x + 1 - view[0] - view[2], 2 * y + 1 - view[1] - view[3]);
      if (distance < nearest) [cells, nearest] = [[x, y, x + 1, y + 1], distance];
    }
  }
  if (!cells) return null;

  // Grow from the missing cell that is nearest the centre, one edge at a time.
  for (let edge = 0, stuck = 0; stuck < 4; edge = (edge + 1) % 4) {
    const larger = cells.with(edge, cells[edge] + (edge < 2 ? -1 : 1));
    const fits = isMissing(larger) && area(larger) * side ** 2 <= LARGEST_PIECE;
    [cells, stuck] = fits ? [larger, 0] : [cells, stuck + 1];
  }
  return {
    box: cells.map((at, i) => Math.min(at * side, layer.size[i % 2])),
    done: 1 - missing / area(view),
    adds: area(cells) / area(view),
    isInView: (now) => now.reduction === reduction && overlap(cells, inCells(now.box)),
  };
}
