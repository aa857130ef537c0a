#include "cpu/int8/engine.h"

#include <algorithm>
#include <optional>

#include "cpu/int8/sharing.h"
#include "cpu/memory.h"
#include "cpu/region.h"
#include "cpu/result_writer.h"

namespace armcuda::cpu::int8 {
namespace {

// A region's row of patches is one 32-bit mask. Its rows of activations stay in the L2 cache.
constexpr int kBlockPatches = 32, kWidestPlaneBlock = 1024;
// Less work than this, in multiply-adds, is not worth waking a thread for.
constexpr double kWorkPerThread = 2e7;

int block_width(int patch, bool is_colour) {
  return std::min(kBlockPatches * patch, is_colour ? kMaxRun : kWidestPlaneBlock);
}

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

Int8Engine::Int8Engine(const std::vector<IntegerNetwork>& networks, int scale,
                       const Kernels& kernels)
    : kernels_(kernels),
      scale_(scale),
      channels_(networks[0][0].inputs),
      bicubic_(pack_bicubic(scale)) {
  const int64_t interpolation = 128 * scale * scale * channels_;
  branches_.push_back({{}, interpolation});
  for (const IntegerNetwork& network : networks) {
    Branch& branch = branches_.emplace_back(Branch{{}, interpolation});
    for (const IntegerLayer& layer : network) {
      const auto place = &layer == &network.front()  ? PackedLayer::kFirst
                         : &layer == &network.back() ? PackedLayer::kLast
                                                     : PackedLayer::kInner;
      branch.layers.emplace_back(layer, place, kernels.int8->stores_signed_bytes);
      branch.work += layer.weights.size();
    }
  }
}

// Runs a region from one row down. A band of rows goes through all the layers before the next
// begins. Each value is made with the halo that later layers read, and runs that many rows ahead.
class Int8Engine::BandRunner {
 public:
  BandRunner(const Int8Engine& engine, const Region& region, int first_row, const ImageView& source,
             const ImageView& target)
      : engine_(engine),
        kernels_(*engine.kernels_.int8),
        layers_(engine.branches_[region.branch].layers),
        region_(region),
        source_(source),
        target_(target),
        depth_(int(layers_.size())),
        input_halo_(std::max(depth_, kInterpolationRadius)),
        first_row_(first_row),
        top_(first_row - round_up(2 * input_halo_, kBandRows)) {
    const int width = std::min(block_width(region.patch, engine.is_colour()), source.width);
    // An odd number of cache lines, so that the rows do not all fall in the same sets.
    band_.quad_stride = round_up(width + 2 * input_halo_ + 3 * kMaxLanes, kMaxLanes) | kMaxLanes;
    rings_.emplace_back(scratch_, input_halo_ + kBandRows + kInterpolationRadius, engine.channels_,
                        band_.quad_stride, region.left - input_halo_);
    for (int value = 1; value < depth_; ++value) {
      rings_.emplace_back(scratch_, kBandRows + 2, layers_[value - 1].view().output_quads,
                          band_.quad_stride, region.left - (depth_ - value));
    }
    if (!engine.is_colour()) return;
    writer_.emplace(engine.kernels_, source, target, region, Interpolation::kBicubic, 1, scratch_);
    const int scale = engine.scale_;
    const int stride = round_up((width + kMaxLanes) * scale, kMaxLanes) | kMaxLanes;
    residual_ = {scratch_.take(kBandRows * scale * 3 * stride),
                 stride,
                 scale,
                 region.left,
                 nullptr,
                 target.row_stride,
                 target.pixel_stride};
  }

  // Whether the next band only fills the halo above the first row.
  bool is_above_first_row() const { return top_ < first_row_; }

  void run_band() {
    if (depth_ || !writer_) load_image();
    for (int value = 1; value < depth_; ++value) make_value(value);
    if (find_spans(0, 0, {0, source_.width}, 1)) writer_ ? write_colour() : write_plane();
    top_ += kBandRows;
  }

 private:
  void load_image() {
    constexpr int kMargin = kInterpolationRadius;
    const int top = top_ + input_halo_;
    if (!find_spans(input_halo_, kMargin, {-kMargin, source_.width + kMargin}, kernels_.lanes))
      return;
    const auto load = writer_ ? kernels_.load_colour_pairs : kernels_.load_plane_pairs;
    for (int y = top; y < top + kBandRows; ++y)
      load(source_, clamped(y, 0, source_.height - 1), band_, rings_[0].row(y));
  }

  void make_value(int value) {
    const int halo = depth_ - value, top = top_ + halo;
    if (!find_spans(halo, 1, {0, source_.width}, kernels_.lanes)) return;
    point_at_rows(value - 1, top - 1, band_.inputs);
    point_at_rows(value, top, band_.outputs);
    const PackedLayer& layer = layers_[value - 1];
    (value == 1 ? kernels_.convolve_pairs : kernels_.convolve_quads)(layer.view(), band_);
    set_border(band_, layer.border(), top, source_.height, source_.width);
  }

  void write_colour() {
    const int scale = engine_.scale_, stride = residual_.plane_stride;
    if (depth_) {
      point_at_rows(depth_ - 1, top_ - 1, band_.inputs);
      residual_.target = target_.at(top_ * scale, 0, 0);
      kernels_.find_residual(layers_.back().view(), band_, residual_);
    }
    for (int row = 0; row < std::min(kBandRows, source_.height - top_) * scale; ++row) {
      const float* floats = depth_ ? residual_.floats + row * 3 * stride : nullptr;
      writer_->write(top_ * scale + row, {floats, region_.left * scale, 1, 1, stride});
    }
  }

  void write_plane() {
    const Layer last = depth_ ? layers_.back().view() : Layer{};
    const int rows = std::min(kBandRows, source_.height - top_);
    OutputStage stage{
        depth_ ? &last : nullptr, {}, engine_.bicubic_.data(), target_, engine_.scale_, top_, rows};
    point_at_rows(0, top_ - kInterpolationRadius, stage.image);
    if (depth_) point_at_rows(depth_ - 1, top_ - 1, band_.inputs);
    kernels_.finish_plane(stage, band_);
  }

  // Sets the band's spans for the value that has this halo, and returns whether there are any.
  // Its rows may lie up to `margin` beyond the image.
  bool find_spans(int halo, int margin, Span columns, int granule) {
    const Span rows{std::max({top_ + halo, -margin, first_row_ - halo}),
                    std::min(top_ + halo + kBandRows, source_.height + margin)};
    region_.find_spans(1, halo, rows, columns, granule, spans_);
    band_.spans = spans_.data(), band_.span_count = int(spans_.size());
    return !spans_.empty();
  }

  template <typename Pointers>
  void point_at_rows(int value, int first, Pointers& rows) const {
    for (auto& row : rows) row = rings_[value].row(first++);
  }

  const Int8Engine& engine_;
  const Int8Kernels& kernels_;
  const std::vector<PackedLayer>& layers_;
  const Region& region_;
  const ImageView &source_, &target_;
  int depth_, input_halo_, first_row_, top_;
  Scratch scratch_{Scratch::kWorkspace};
  std::vector<Ring> rings_;  // of the image, then of each layer but the last
  std::vector<Span> spans_;
  Band band_ = {};
  std::optional<ResultWriter> writer_;  // these two for colour
  Residual residual_ = {};
};

class Int8Engine::Upscaling : public Work {
 public:
  Upscaling(const Int8Engine& engine, const ImageView& source, const ImageView& target, int patch,
            const uint8_t* branches)
      : engine_(engine),
        source_(source),
        target_(target),
        regions_(split_into_regions({source.height, source.width, patch}, branches,
                                    engine.branch_count(), block_width(patch, engine.is_colour()),
                                    round_up(source.height, patch))) {
    for (size_t index = 0; index < regions_.size(); ++index) {
      const Region& region = regions_[index];
      // Without the empty rows at either end, so that half of the rows is nearer half of the work.
      Span rows{0, int(region.rows.size())};
      while (!region.rows[rows.begin]) ++rows.begin;
      while (!region.rows[rows.end - 1]) --rows.end;
      rows = {region.top + rows.begin * patch,
              std::min(region.top + rows.end * patch, source.height)};
      const double work =
          double(region.patches) * patch * patch * engine.branches_[region.branch].work;
      shared_.add({int(index), rows, work / (rows.end - rows.begin)});
      total_ += work;
    }
    useful_threads = int(total_ / kWorkPerThread);
  }

  std::unique_ptr<Worker> new_worker() override { return std::make_unique<BandWorker>(*this); }

  double share_done() override { return std::max(1 - shared_.work_left() / (total_ + 1), 0.0); }

 private:
  struct BandWorker : Worker {
    explicit BandWorker(Upscaling& work) : work(work) {}

    bool step() override {
      while (!runner || !(runner->is_above_first_row() || work.shared_.begin_band(*part))) {
        int top;
        if (!(part = work.shared_.take(top))) return false;
        runner.emplace(work.engine_, work.regions_[part->region], top, work.source_, work.target_);
      }
      runner->run_band();
      return true;
    }

    Upscaling& work;
    SharedRows::Part* part = nullptr;
    std::optional<BandRunner> runner;
  };

  const Int8Engine& engine_;
  const ImageView source_, target_;
  const std::vector<Region> regions_;
  SharedRows shared_;
  double total_ = 0;
};

std::unique_ptr<Work> Int8Engine::upscale(const ImageView& source, const ImageView& target,
                                          int patch, const uint8_t* branches) const {
  return std::make_unique<Upscaling>(*this, source, target, patch, branches);
}

}  // namespace armcuda::cpu::int8
