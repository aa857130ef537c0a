#include "cpu/int8/engine.h"

#include <algorithm>

#include "cpu/int8/sharing.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace armcuda::cpu::int8 {
namespace {

// A region's row of patches is one 32-bit mask. Its rows of activations stay in the L2 cache.
constexpr int kBlockPatches = 32, kWidestBlock = 1024;
// Less work than this, in multiply-adds, is not worth waking a thread for.
constexpr double kWorkPerThread = 2e7;

// The latest rows of one value.
class Ring {
 public:
  // Vectors are stored from `first_column` on, so that is aligned. Readers start one before it.
  Ring(Scratch& scratch, int rows, int quads, int quad_stride, int first_column)
      : row_stride_(quads * quad_stride) {
    while (mask_ + 1 < rows) mask_ = 2 * mask_ + 1;
    words_ = reinterpret_cast<int32_t*>(scratch.take(size_t(mask_ + 1) * row_stride_));
    origin_ = kMaxLanes - first_column;
  }

  int32_t* row(int y) const { return words_ + (y & mask_) * row_stride_ + origin_; }

 private:
  int32_t* words_;
  int row_stride_, origin_, mask_ = 0;
};

// Overwrites whatever a band has made beyond the image, as far as the next layer reads.
void set_border(const Band& band, const std::vector<int32_t>& border, int top, int height,
                int width) {
  const int left = band.spans[0].begin, right = band.spans[band.span_count - 1].end;
  for (int y = top; y < top + kBandRows; ++y) {
    int32_t* row = band.outputs[y - top];
    for (const int32_t word : border) {
      if (y == -1 || y == height) std::fill(row + left, row + right, word);
      if (left == 0) row[-1] = word;
      if (right >= width) row[width] = word;
      row += band.quad_stride;
    }
  }
}

}  // namespace

Int8Engine::Int8Engine(const std::vector<IntegerNetwork>& networks, int scale,
                       const Int8Kernels& kernels)
    : kernels_(kernels), scale_(scale), bicubic_(pack_bicubic(scale)) {
  const int64_t interpolation = 128 * scale * scale;
  branches_.push_back({{}, interpolation});
  for (const IntegerNetwork& network : networks) {
    Branch& branch = branches_.emplace_back(Branch{{}, interpolation});
    for (const IntegerLayer& layer : network) {
      const auto place = &layer == &network.front()  ? PackedLayer::kFirst
                         : &layer == &network.back() ? PackedLayer::kLast
                                                     : PackedLayer::kInner;
      branch.layers.emplace_back(layer, place, kernels.stores_signed_bytes);
      branch.work += layer.weights.size();
    }
  }
}

void Int8Engine::upscale(const ImageView& source, const ImageView& target, int patch,
                         const uint8_t* branches, int threads) const {
  const int block_width = std::min(kBlockPatches * patch, kWidestBlock);
  const std::vector<Region> regions =
      split_into_regions({source.height, source.width, patch}, branches, branch_count(),
                         block_width, round_up(source.height, patch));
  SharedRows shared;
  double total = 0;
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region& region = regions[index];
    // Without the empty rows at either end, so that half of the rows is nearer half of the work.
    Span rows{0, int(region.rows.size())};
    while (!region.rows[rows.begin]) ++rows.begin;
    while (!region.rows[rows.end - 1]) --rows.end;
    rows = {region.top + rows.begin * patch,
            std::min(region.top + rows.end * patch, source.height)};
    const double work = double(region.patches) * patch * patch * branches_[region.branch].work;
    shared.add({int(index), rows, work / (rows.end - rows.begin)});
    total += work;
  }
  run_on_threads(int(std::min<double>(threads, total / kWorkPerThread)), [&] {
    for (int top; SharedRows::Part* part = shared.take(top);) {
      run_rows(
          regions[part->region], top, [&] { return shared.begin_band(*part); }, source, target);
    }
  });
}

// A band of rows runs through all the layers before the next begins. Each value is made as far
// beyond the region as later layers read, its halo, and runs that many rows ahead of the result.
void Int8Engine::run_rows(const Region& region, int first_row,
                          const std::function<bool()>& begin_band, const ImageView& source,
                          const ImageView& target) const {
  const std::vector<PackedLayer>& layers = branches_[region.branch].layers;
  const int depth = int(layers.size()), reach = std::max(depth, kInterpolationRadius);
  const int height = source.height, width = source.width;
  const int block_width = std::min({kBlockPatches * region.patch, kWidestBlock, width});
  // An odd number of cache lines, so that the rows do not all fall in the same sets.
  const int quad_stride = round_up(block_width + 2 * reach + 3 * kMaxLanes, kMaxLanes) | kMaxLanes;

  Scratch scratch(Scratch::kWorkspace);
  std::vector<Ring> rings;  // of the image, then of each layer but the last
  rings.emplace_back(scratch, reach + kBandRows + kInterpolationRadius, 1, quad_stride,
                     region.left - reach);
  for (int value = 1; value < depth; ++value) {
    rings.emplace_back(scratch, kBandRows + 2, layers[value - 1].view().output_quads, quad_stride,
                       region.left - (depth - value));
  }
  const auto read_rows = [&](int value, int first, auto& rows) {
    for (const int32_t*& row : rows) row = rings[value].row(first++);
  };
  std::vector<Span> spans;
  Band band{{}, {}, quad_stride, nullptr, 0};
  // Whether the band at `top` has any rows within `margin` of the image and `halo` of the region.
  const auto find_work = [&](int top, int halo, int margin, Span columns, int granule) {
    const Span rows{std::max({top, -margin, first_row - halo}),
                    std::min(top + kBandRows, height + margin)};
    region.find_spans(1, halo, rows, columns, granule, spans);
    band.spans = spans.data(), band.span_count = int(spans.size());
    return !spans.empty();
  };

  for (int top = first_row - round_up(2 * reach, kBandRows); top < first_row || begin_band();
       top += kBandRows) {
    constexpr int kMargin = kInterpolationRadius;
    if (find_work(top + reach, reach, kMargin, {-kMargin, width + kMargin}, kernels_.lanes)) {
      for (int y = top + reach; y < top + reach + kBandRows; ++y)
        kernels_.load_pairs(source, clamped(y, 0, height - 1), band.spans, band.span_count,
                            rings[0].row(y));
    }

    for (int value = 1; value < depth; ++value) {
      const int halo = depth - value;
      if (!find_work(top + halo, halo, 1, {0, width}, kernels_.lanes)) continue;
      read_rows(value - 1, top + halo - 1, band.inputs);
      for (int row = 0; row < kBandRows; ++row)
        band.outputs[row] = rings[value].row(top + halo + row);
      const Layer layer = layers[value - 1].view();
      (value == 1 ? kernels_.convolve_pairs : kernels_.convolve_quads)(layer, band);
      set_border(band, layers[value - 1].border(), top + halo, height, width);
    }

    if (!find_work(top, 0, 0, {0, width}, 1)) continue;
    const Layer last = depth ? layers.back().view() : Layer{};
    OutputStage stage{depth ? &last : nullptr,          {}, bicubic_.data(), target, scale_, top,
                      std::min(kBandRows, height - top)};
    read_rows(0, top - kInterpolationRadius, stage.image);
    if (depth) read_rows(depth - 1, top - 1, band.inputs);
    kernels_.finish(stage, band);
  }
}

}  // namespace armcuda::cpu::int8
