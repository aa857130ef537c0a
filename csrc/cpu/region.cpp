#include "cpu/region.h"

#include <algorithm>

namespace armcuda::cpu {
namespace {

constexpr int kStripHeight = 64;

// Threads do not share an interpolated region, but cutting it up costs next to nothing.
void append_strips(const Region& region, std::vector<Region>& regions) {
  const int step = divide_up(kStripHeight, region.patch), count = int(region.rows.size());
  for (int first = 0; first < count; first += step) {
    Region strip{0,
                 region.top + first * region.patch,
                 region.left,
                 region.patch,
                 {region.rows.begin() + first, region.rows.begin() + std::min(first + step, count)},
                 0};
    for (const uint32_t row : strip.rows) strip.patches += __builtin_popcount(row);
    if (strip.patches) regions.push_back(std::move(strip));
  }
}

}  // namespace

void Region::find_spans(int zoom, int halo, Span lines, Span columns, int granule,
                        std::vector<Span>& spans) const {
  const int side = patch * zoom;
  const int first = std::max(divide_down(lines.begin - halo - top * zoom, side), 0);
  const int last = divide_down(lines.end - 1 + halo - top * zoom, side);
  uint64_t mask = 0;
  for (int row = first; row <= last && row < int(rows.size()); ++row) mask |= rows[row];
  spans.clear();
  while (mask && lines.begin < lines.end) {
    const int start = __builtin_ctzll(mask), stop = start + __builtin_ctzll(~(mask >> start));
    mask &= ~uint64_t(0) << stop;
    const int begin = std::max(left * zoom + start * side - halo, columns.begin);
    const int end = std::min(left * zoom + stop * side + halo, columns.end);
    if (spans.empty() || spans.back().end < begin) spans.push_back({begin, begin});
    spans.back().end = spans.back().begin + round_up(end - spans.back().begin, granule);
  }
}

std::vector<Region> split_into_regions(PatchGrid grid, const uint8_t* branches, int branch_count,
                                       int block_width, int block_height) {
  const int rows = grid.rows(), columns = grid.columns();
  const int across = divide_up(columns, block_width / grid.patch);
  const int down = divide_up(rows, block_height / grid.patch);
  const auto share = [](int count, int part, int parts) {
    return int(int64_t(count) * part / parts);
  };
  std::vector<Region> regions;
  for (int block = 0; block < across * down; ++block) {
    const int top = share(rows, block / across, down),
              bottom = share(rows, block / across + 1, down);
    const int left = share(columns, block % across, across);
    const int right = share(columns, block % across + 1, across);
    for (int branch = 0; branch < branch_count; ++branch) {
      Region region{branch,
                    top * grid.patch,
                    left * grid.patch,
                    grid.patch,
                    std::vector<uint32_t>(bottom - top),
                    0};
      for (int y = top; y < bottom; ++y) {
        for (int x = left; x < right; ++x) {
          const bool mine = branches[y * columns + x] == branch;
          region.rows[y - top] |= uint32_t(mine) << (x - left);
          region.patches += mine;
        }
      }
      if (region.patches && branch == 0) append_strips(region, regions);
      if (region.patches && branch > 0) regions.push_back(std::move(region));
    }
  }
  return regions;
}

}  // namespace armcuda::cpu
