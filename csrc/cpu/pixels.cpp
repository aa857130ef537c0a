#include "cpu/pixels.h"

#include <algorithm>

#include "cpu/result_writer.h"
#include "cpu/rows.h"

namespace armcuda::cpu {

// Scoring fewer pixels takes less time than waking a thread for them.
constexpr int kScoredPixelsPerThread = 1 << 17;

std::unique_ptr<Work> edge_scores(const Kernels& kernels, const ImageView& image, int patch,
                                  EdgeOperator op, int32_t* scores) {
  const PatchGrid grid{image.height, image.width, patch};
  const int useful = int(int64_t(image.height) * image.width / kScoredPixelsPerThread);
  return for_each_index(grid.rows(), useful, [=, &kernels](int row) {
    for (int column = 0; column < grid.columns(); ++column) {
      scores[row * grid.columns() + column] =
          kernels.score_patch(image, row * patch, column * patch, patch, op);
    }
  });
}

std::unique_ptr<Work> patch_contrasts(const Kernels& kernels, const ImageView& image, int patch,
                                      const bool* wanted, int enough, uint8_t* contrasts) {
  const PatchGrid grid{image.height, image.width, patch};
  const int64_t pixels = std::count(wanted, wanted + grid.count(), true) * int64_t(patch * patch);
  const auto window = [patch](int index, int size) {
    return Span{std::max(index * patch - kContrastMargin, 0),
                std::min((index + 1) * patch + kContrastMargin, size)};
  };
  return for_each_index(grid.rows(), int(pixels / kScoredPixelsPerThread), [=, &kernels](int row) {
    for (int column = 0, at = row * grid.columns(); column < grid.columns(); ++column, ++at) {
      const Span rows = window(row, image.height), columns = window(column, image.width);
      contrasts[at] =
          uint8_t(wanted[at] ? kernels.find_contrast(image, rows, columns, enough) : enough);
    }
  });
}

std::unique_ptr<Work> value_ranges(const Kernels& kernels, const ImageView& image, float* ranges) {
  const Bands bands(image);
  return for_each_index(bands.count(), bands.count(), [=, &kernels](int index) {
    ImageView band = image;
    band.data = image.at(bands[index].begin, 0, 0);
    band.height = bands[index].end - bands[index].begin;
    kernels.find_range(band, ranges + 2 * index);
  });
}

std::unique_ptr<Work> differences(const Kernels& kernels, const ImageView& first,
                                  const ImageView& second, Differences* sums) {
  const int useful = int(int64_t(first.height) * first.width / kScoredPixelsPerThread);
  return for_each_index(divide_up(first.height, kComparedRows), useful, [=, &kernels](int band) {
    const Span rows{band * kComparedRows, std::min((band + 1) * kComparedRows, first.height)};
    Differences& sum = sums[band] = {};
    for (int left = 0; left < first.width; left += kComparedColumns) {
      const Span columns{left, std::min(left + kComparedColumns, first.width)};
      const Differences tile = kernels.compare_tile(first, second, rows, columns);
      sum.squared_error += tile.squared_error, sum.ssim += tile.ssim;
      sum.squared_luma_error += tile.squared_luma_error;
    }
  });
}

void interpolate(const Kernels& kernels, const Region& region, const ImageView& source,
                 const ImageView& target) {
  Scratch scratch(Scratch::kWorkspace);
  ResultWriter writer(kernels, source, target, region, Interpolation::kBicubic, 1, scratch);
  const int scale = target.height / source.height;
  for (int y = region.top * scale; y < std::min(region.bottom() * scale, target.height); ++y) {
    writer.write(y, {});
  }
}

std::unique_ptr<Work> interpolation(const Kernels& kernels, const ImageView& source,
                                    const ImageView& target, int patch, const uint8_t* branches) {
  const PatchGrid grid{source.height, source.width, patch};
  auto regions = split_into_regions(grid, branches, 1, kMaxRun, round_up(grid.height, patch));
  const int count = int(regions.size());
  return for_each_index(count, count, [=, &kernels, regions = std::move(regions)](int index) {
    interpolate(kernels, regions[index], source, target);
  });
}

}  // namespace armcuda::cpu
