#include "cpu/float/row_store.h"

#include <algorithm>

namespace armcuda::cpu {

RowStore::RowStore(const PackedProgram& program, const Schedule& schedule, int left, int width)
    : program_(program) {
  for (int value = 0; value + 1 < int(program.layers.size()); ++value) {
    const PackedLayer& layer = program.layers[value];
    const int zoom = layer.zoom * layer.upscale;
    int origin = (left - program.margin) * zoom, length = (width + 2 * program.margin) * zoom;
    if (layer.makes_points) {
      origin = divide_down(origin, kTile) * kTile;
      length = round_up(length, kTile) + kTile;
    } else {
      length |= 1;  // keeps a row's blocks out of each other's cache sets
      longest_block_ = std::max(longest_block_, length * layer.pixel_floats);
    }
    const int stride = length * layer.pixel_floats;
    const Span made = schedule.rows_of(value);
    values_.push_back({origin, stride, made.begin, made.begin,
                       std::vector<float*>(made.end - made.begin),
                       &spare_by_size_[stride * layer.blocks]});
  }
  zeros_ = scratch_.take(longest_block_);
  std::fill_n(zeros_, longest_block_, 0.0f);
}

void RowStore::allocate(int value, Span lines, int thread) {
  Rows& rows = values_[value];
  std::vector<SpareRow>& spare = *rows.spare;
  const size_t size = size_t(rows.block_stride) * program_.layers[value].blocks;
  for (int y = lines.begin; y < lines.end; y += program_.layers[value].rows_in_one()) {
    if (spare.empty()) spare.push_back({scratch_.take(size), thread});
    const auto own =
        std::find_if(spare.rbegin(), spare.rend(), [&](auto row) { return row.thread == thread; });
    const auto chosen = own == spare.rend() ? spare.begin() : own.base() - 1;
    rows.rows[y - rows.first] = chosen->floats;
    spare.erase(chosen);
  }
}

void RowStore::release_above(int value, int y, int thread) {
  for (Rows& rows = values_[value]; rows.first_kept < y; ++rows.first_kept) {
    if (float* row = rows.at(rows.first_kept)) rows.spare->push_back({row, thread});
  }
}

}  // namespace armcuda::cpu
