#include "cpu/filter.h"

#include <algorithm>
#include <thread>

#include "cpu/memory.h"
#include "cpu/threads.h"

namespace armcuda::cpu {
namespace {

// In the target. A tile's rows stay in the cache, and it filters a few of its neighbours' again.
constexpr int kTileWidth = 512, kTileHeight = 288;

struct Tile {
  const Filter* filter;
  Span rows, columns;
};

int inside(int position, int size, bool wrap) {
  return wrap ? position - divide_down(position, size) * size : clamped(position, 0, size - 1);
}

Span reach_of(Taps taps, Span made) {
  return {taps.first[made.begin], taps.first[made.end - 1] + taps.count};
}

// Like `load_terms`, but for any row and columns.
void load_padded(const Filter& filter, const Kernels& kernels, int y, Span read, float* row) {
  const ImageView& source = filter.terms[0].plane;
  y = inside(y, source.height, filter.wrap);
  for (int x = read.begin, count; x < read.end; x += count) {
    const int first = inside(x, source.width, filter.wrap);
    const bool is_repeated = first != x && !filter.wrap;
    count = is_repeated ? (x < 0 ? std::min(read.end, 0) : read.end) - x
                        : std::min(read.end - x, source.width - first);
    float* part = row + x - read.begin;
    kernels.load_terms(filter, y, {first, first + (is_repeated ? 1 : count)}, part);
    if (is_repeated) std::fill_n(part, count, float(part[0]));
  }
}

void run_tile(const Tile& tile, const Kernels& kernels) {
  const Filter& filter = *tile.filter;
  const int lanes = kernels.lanes, width = tile.columns.end - tile.columns.begin;
  const Span read = reach_of(filter.columns, tile.columns);
  const bool keeps_columns = filter.columns.count == 1 && read.end - read.begin == width;
  // Odd numbers of cache lines, so that the rows do not all fall in the same sets.
  const auto padded = [](int count) { return round_up(count + kMaxLanes, kMaxLanes) | kMaxLanes; };
  const int read_stride = padded(read.end - read.begin), stride = padded(width);
  const int group = keeps_columns ? 1 : lanes, ring_rows = filter.rows.count + group - 1;

  Scratch scratch(Scratch::kWorkspace);
  // Zeroed, as the lanes beyond a row's end are filtered too, and old bits may be slow floats.
  const auto take = [&](size_t count) {
    return std::fill_n(scratch.take(count), count, 0) - count;
  };
  float* const loaded = take(size_t(group) * read_stride);
  float* const turned = scratch.take(size_t(group) * read_stride);
  float* const ring =
      keeps_columns ? take(size_t(ring_rows) * stride) : scratch.take(size_t(ring_rows) * stride);
  // Twice round the ring, so that any run of its rows is a run of these pointers.
  std::vector<float*> slots(2 * ring_rows);
  for (int row = 0; row < 2 * ring_rows; ++row) slots[row] = ring + row % ring_rows * stride;
  const int top = filter.rows.first[tile.rows.begin];
  const auto rows_from = [&](int y) { return &slots[(y - top) % ring_rows]; };

  for (int y = tile.rows.begin, next = top; y < tile.rows.end; ++y) {
    for (; next < filter.rows.first[y] + filter.rows.count; next += group) {
      if (keeps_columns) {
        load_padded(filter, kernels, next, read, *rows_from(next));
        continue;
      }
      for (int row = 0; row < group; ++row)
        load_padded(filter, kernels, next + row, read, loaded + row * read_stride);
      kernels.filter_across(filter.columns, loaded, read_stride, read, tile.columns, turned,
                            rows_from(next));
    }
    kernels.filter_down(filter, rows_from(filter.rows.first[y]), y, tile.columns);
  }
}

// Nearly equal parts of at most `longest`, which start on multiples of `step`.
std::vector<Span> cut(int size, int longest, int step) {
  const int length = round_up(divide_up(size, divide_up(size, longest)), step);
  std::vector<Span> parts;
  for (int begin = 0; begin < size; begin += length)
    parts.push_back({begin, std::min(begin + length, size)});
  return parts;
}

}  // namespace

void run_filters(const std::vector<Filter>& filters, const Kernels& kernels, int threads,
                 const std::function<void()>& meanwhile) {
  std::vector<Tile> tiles;
  for (const Filter& filter : filters) {
    for (const Span rows : cut(filter.target.height, kTileHeight, 1)) {
      for (const Span columns : cut(filter.target.width, kTileWidth, kMaxLanes))
        tiles.push_back({&filter, rows, columns});
    }
  }
  std::atomic<size_t> next = 0;
  const std::thread::id caller = std::this_thread::get_id();
  run_on_threads(int(std::min<size_t>(threads, tiles.size() + bool(meanwhile))), [&] {
    if (meanwhile && std::this_thread::get_id() == caller) meanwhile();
    for (size_t index; (index = next++) < tiles.size();) run_tile(tiles[index], kernels);
  });
}

}  // namespace armcuda::cpu
