#include "cpu/copy.h"

#include <algorithm>
#include <cstring>

#include "cpu/rows.h"

namespace armcuda::cpu {
namespace {

// `kBytes` of each pixel. `from` and `to` point to column 0.
template <int kBytes>
void copy_pixels(const char* from, int64_t from_step, char* to, int64_t to_step, Span columns,
                 int factor) {
  from += columns.begin / factor * from_step, to += columns.begin * to_step;
  int left = columns.end - columns.begin;
  if (factor == 1 && from_step == kBytes && to_step == kBytes) {
    std::memcpy(to, from, size_t(left) * kBytes);
  } else if (factor == 1) {
    for (; left > 0; --left, from += from_step, to += to_step) std::memcpy(to, from, kBytes);
  } else {
    for (int repeats = factor - columns.begin % factor; left > 0; repeats = factor) {
      char pixel[kBytes];
      std::memcpy(pixel, from, kBytes);
      repeats = std::min(repeats, left);
      for (left -= repeats; repeats > 0; --repeats, to += to_step) std::memcpy(to, pixel, kBytes);
      from += from_step;
    }
  }
}

template <int... kBytes>
auto copier_of(int bytes) {
  decltype(&copy_pixels<1>) found = nullptr;
  ((found = bytes == kBytes ? copy_pixels<kBytes> : found), ...);
  return found;
}

}  // namespace

void copy_row(const ImageView& source, const ImageView& target, int y, Span columns) {
  const int size = sample_size(source.type), factor = target.width / source.width;
  const bool are_adjacent = source.channel_stride == size && target.channel_stride == size;
  const int together = are_adjacent ? source.channels : 1;
  const auto copy = copier_of<1, 2, 3, 4, 6, 8, 12, 16, 24, 32>(together * size);
  for (int channel = 0; channel < source.channels; channel += together) {
    copy(source.at(y / factor, 0, channel), source.pixel_stride, target.at(y, 0, channel),
         target.pixel_stride, columns, factor);
  }
}

std::unique_ptr<Work> copy_image(const ImageView& source, const ImageView& target,
                                 const bool* where, int cell) {
  const Bands bands(target);
  const int width = target.width, cells = divide_up(width, cell);
  return for_each_index(bands.count(), bands.count(), [=](int index) {
    for (int y = bands[index].begin; y < bands[index].end; ++y) {
      if (!where) {
        copy_row(source, target, y, {0, width});
        continue;
      }
      const bool *const row = where + int64_t(y / cell) * cells, *const end = row + cells;
      for (const bool *start, *stop = row; (start = std::find(stop, end, true)) < end;) {
        stop = std::find(start, end, false);
        copy_row(source, target, y,
                 {int(start - row) * cell, std::min(int(stop - row) * cell, width)});
      }
    }
  });
}

}  // namespace armcuda::cpu
