#include "cpu/pixels.h"

#include "cpu/result_writer.h"
#include "cpu/threads.h"

namespace armcuda::cpu {

// Scoring fewer pixels takes less time than waking a thread for them.
constexpr int kScoredPixelsPerThread = 1 << 17;

void edge_scores(const Kernels& kernels, const ImageView& image, int patch, EdgeOperator op,
                 int threads, int32_t* scores) {
  const PatchGrid grid{image.height, image.width, patch};
  const int64_t useful = int64_t(image.height) * image.width / kScoredPixelsPerThread;
  run_jobs(grid.rows(), int(std::min<int64_t>(threads, useful)), [&](int row) {
    for (int column = 0; column < grid.columns(); ++column) {
      scores[row * grid.columns() + column] =
          kernels.score_patch(image, row * patch, column * patch, patch, op);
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

void interpolate(const Kernels& kernels, const ImageView& source, const ImageView& target,
                 int patch, const uint8_t* branches, int threads) {
  const PatchGrid grid{source.height, source.width, patch};
  const auto regions = split_into_regions(grid, branches, 1, kMaxRun, round_up(grid.height, patch));
  run_jobs(int(regions.size()), threads,
           [&](int index) { interpolate(kernels, regions[index], source, target); });
}

}  // namespace armcuda::cpu
