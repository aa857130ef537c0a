#include "cpu/changes.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/copy.h"
#include "cpu/rows.h"

namespace armcuda::cpu {
namespace {

void compare_rows(const ImageView& image, const ImageView& last, Span lines, int patch, int reach,
                  bool* changed) {
  const int rows = divide_up(image.height, patch), columns = divide_up(image.width, patch);
  const int64_t pixel = last.pixel_stride, bytes = image.width * pixel;
  std::vector<char> gathered(is_packed(image) ? 0 : bytes);
  ImageView one_row = last;
  one_row.data = gathered.data();
  one_row.row_stride = 0;
  for (int y = lines.begin; y < lines.end; ++y) {
    if (!gathered.empty()) copy_row(image, one_row, y, {0, image.width});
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

}  // namespace armcuda::cpu
