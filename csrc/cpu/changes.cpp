#include "cpu/changes.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/rows.h"

namespace armcuda::cpu {
namespace {

template <typename Sample>
void copy_samples(const char* from, int64_t from_step, char* to, int64_t to_step, int count) {
  if (from_step == sizeof(Sample) && to_step == sizeof(Sample)) {
    std::memcpy(to, from, count * sizeof(Sample));
    return;
  }
  for (int i = 0; i < count; ++i)
    std::memcpy(to + i * to_step, from + i * from_step, sizeof(Sample));
}

void copy_row(const ImageView& source, const ImageView& target, int y) {
  const int size = sample_size(source.type);
  if (is_packed(source) && is_packed(target)) {
    std::memcpy(target.at(y, 0, 0), source.at(y, 0, 0), source.width * source.pixel_stride);
    return;
  }
  const auto copy = size == 1   ? copy_samples<uint8_t>
                    : size == 2 ? copy_samples<uint16_t>
                    : size == 4 ? copy_samples<uint32_t>
                                : copy_samples<uint64_t>;
  for (int channel = 0; channel < source.channels; ++channel) {
    copy(source.at(y, 0, channel), source.pixel_stride, target.at(y, 0, channel),
         target.pixel_stride, source.width);
  }
}

void compare_rows(const ImageView& image, const ImageView& last, Span lines, int patch, int reach,
                  bool* changed) {
  const int rows = divide_up(image.height, patch), columns = divide_up(image.width, patch);
  const int64_t pixel = last.pixel_stride, bytes = image.width * pixel;
  std::vector<char> gathered(is_packed(image) ? 0 : bytes);
  ImageView one_row = last;
  one_row.data = gathered.data();
  one_row.row_stride = 0;
  for (int y = lines.begin; y < lines.end; ++y) {
    if (!gathered.empty()) copy_row(image, one_row, y);
    const char* now = gathered.empty() ? image.at(y, 0, 0) : gathered.data();
    char* before = last.at(y, 0, 0);
    if (std::memcmp(now, before, bytes) == 0) continue;
    const int top = most(y - reach, 0) / patch, bottom = least((y + reach) / patch, rows - 1);
    for (int column = 0; column < columns; ++column) {
      // An earlier row that marked the lowest of these patches has marked all above it too.
      if (changed[int64_t(bottom) * columns + column]) continue;
      const int left = most(column * patch - reach, 0);
      const int right = least((column + 1) * patch + reach, image.width);
      if (std::memcmp(now + left * pixel, before + left * pixel, (right - left) * pixel) == 0)
        continue;
      for (int row = top; row <= bottom; ++row) changed[int64_t(row) * columns + column] = true;
    }
    std::memcpy(before, now, bytes);
  }
}

}  // namespace

std::unique_ptr<Work> find_changes(const ImageView& image, const ImageView& last, int patch,
                                   int reach, bool* changed) {
  std::fill_n(changed, divide_up(image.height, patch) * divide_up(image.width, patch), false);
  const Bands bands(image);
  // On no thread but the caller's, as each band builds on the marks of those before it.
  return for_each_index(bands.count(), 0, [=](int index) {
    compare_rows(image, last, bands[index], patch, reach, changed);
  });
}

std::unique_ptr<Work> copy_image(const ImageView& source, const ImageView& target) {
  const Bands bands(source);
  return for_each_index(bands.count(), bands.count(), [=](int index) {
    for (int y = bands[index].begin; y < bands[index].end; ++y) copy_row(source, target, y);
  });
}

}  // namespace armcuda::cpu
