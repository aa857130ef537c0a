#include "cpu/float/task_runner.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace armcuda::cpu {
namespace {

// Colours lie between 0 and 1, so a gated network that gives more than this has blown up.
constexpr float kLargestStableOutput = 2;

// Pixels `span` of row `y` of the unshuffled image. `out` points to the first of them.
void load_unshuffled_row(const PackedProgram& program, const ImageView& image, int y, Span span,
                         float* out, int block_stride) {
  const int fold = program.fold, lanes = program.kernels.lanes;
  for (int slot = 0; slot < program.layers[0].blocks * lanes; ++slot) {
    const int colour = slot / (fold * fold),
              row = reflected(y * fold + slot / fold % fold, image.height);
    float* lane = out + slot / lanes * block_stride + slot % lanes;
    for (int x = span.begin; x < span.end; ++x, lane += lanes) {
      const int column = reflected(x * fold + slot % fold, image.width);
      *lane = colour >= 3
                  ? 0
                  : load_sample(image.at(row, column, colour % image.channels), image.type) -
                        program.mean[colour];
    }
  }
}

// Widens spans to multiples of `kTile`, and joins those that then meet.
void align_to_tiles(std::vector<Span>& spans) {
  size_t count = 0;
  for (const Span span : spans) {
    const int begin = span.begin / kTile * kTile;
    if (count == 0 || spans[count - 1].end < begin) spans[count++].begin = begin;
    spans[count - 1].end = round_up(span.end, kTile);
  }
  spans.resize(count);
}

}  // namespace

RegionWork::RegionWork(const PackedProgram& program, const Region& image_region,
                       const Images& images)
    : program(program),
      source(images.source),
      target(images.target),
      unstable(images.unstable),
      image_region(image_region),
      region(image_region.reduced(program.fold)),
      height(divide_up(source.height, program.fold)),
      width(divide_up(source.width, program.fold)),
      region_width(std::min(kMaxRun / program.fold, round_up(width - region.left, region.patch))) {}

Span RegionWork::lines_of(const Task& task) const {
  const PackedLayer& layer = program.layers[task.layer];
  return {std::max(task.top, 0), std::min(task.top + layer.band, height * layer.zoom)};
}

void RegionWork::find_spans(const Task& task, std::vector<Span>& spans) const {
  const PackedLayer& layer = program.layers[task.layer];
  region.find_spans(layer.zoom, layer.halo, lines_of(task), {0, width * layer.zoom},
                    layer.is_aligned() ? 1 : layer.granule, spans);
  if (layer.is_aligned()) align_to_tiles(spans);
}

TaskRunner::TaskRunner(const RegionWork& work, const RowStore& store)
    : work_(work),
      program_(work.program),
      store_(store),
      lanes_(program_.kernels.lanes),
      writer_(program_.kernels, work.source, work.target, work.image_region, program_.skip,
              program_.skip_weight, scratch_),
      workspace_(scratch_.take(program_.workspace_floats)),
      discarded_(scratch_.take(store.longest_block())),
      learned_stride_(round_up(work.region_width * program_.layers.back().zoom + kTile, 8) *
                      program_.layers.back().kernel.output_step),
      learned_(scratch_.take(size_t(program_.layers.back().band) * learned_stride_)),
      tap_pointers_(program_.deepest_panel) {}

void TaskRunner::run(const Task& task, const std::vector<Span>& spans) {
  if (task.layer + 1 == int(program_.layers.size())) return make_result(task, spans);
  const Span lines = work_.lines_of(task);
  task.layer == 0 ? load_image(lines, spans) : make_value(task, spans);
  if (program_.layers[task.layer].makes_points) return;
  const int upscale = program_.layers[task.layer].upscale;
  fill_surroundings(task.layer, {lines.begin * upscale, lines.end * upscale}, spans);
}

void TaskRunner::load_image(Span lines, const std::vector<Span>& spans) {
  const RowStore::Rows& rows = store_[0];
  for (int y = lines.begin; y < lines.end; ++y) {
    for (const Span span : spans) {
      float* out = rows.at(y) + (span.begin - rows.origin) * lanes_;
      program_.fold > 1
          ? load_unshuffled_row(program_, work_.source, y, span, out, rows.block_stride)
          : program_.kernels.load_row(work_.source, y, span, program_.mean, out);
    }
  }
}

void TaskRunner::make_value(const Task& task, const std::vector<Span>& spans) {
  const PackedLayer& layer = program_.layers[task.layer];
  const RowStore::Rows& rows = store_[task.layer];
  const int upscale = layer.upscale;
  outputs_.clear();
  for (int y = task.top; y < task.top + layer.band; y += layer.rows_in_one()) {
    for (int block = 0; block < layer.blocks; ++block) {
      for (int line = y * upscale; line < (y + 1) * upscale; ++line) {
        float* out = rows.at(line) ? rows.at(line) + block * rows.block_stride : discarded_;
        for (int column = 0; column < upscale; ++column) outputs_.push_back(out + column * lanes_);
      }
    }
  }
  convolve(task, spans, rows.origin / upscale);
}

void TaskRunner::make_result(const Task& task, const std::vector<Span>& spans) {
  const PackedLayer& layer = program_.layers.back();
  const int left = work_.region.left * layer.zoom, upscale = layer.upscale;
  outputs_.clear();
  for (int row = 0; row < layer.band; ++row) {
    for (int block = 0; block < layer.kernel.output_blocks; ++block) {
      outputs_.push_back(learned_ + row * learned_stride_ + block * lanes_);
    }
  }
  convolve(task, spans, left);
  const int top = std::max(task.top, work_.region.top * layer.zoom);
  const int bottom = std::min(task.top + layer.band, work_.region.bottom() * layer.zoom);
  for (int y = top; program_.has_gates && y < std::min(bottom, work_.height * layer.zoom); ++y) {
    mark_unstable_patches(learned_ + (y - task.top) * learned_stride_, y, spans);
  }
  for (int line = top * upscale; line < std::min(bottom * upscale, work_.target.height); ++line) {
    const float* row = learned_ + (line / upscale - task.top) * learned_stride_;
    writer_.write(line, {row + line % upscale * upscale, left, layer.kernel.output_step, upscale});
  }
}

void TaskRunner::mark_unstable_patches(const float* learned, int y,
                                       const std::vector<Span>& spans) const {
  const PackedLayer& layer = program_.layers.back();
  const int side = work_.region.patch * layer.zoom, left = work_.region.left * layer.zoom;
  const int step = layer.kernel.output_step, columns = divide_up(work_.width, work_.region.patch);
  for (const Span span : spans) {
    const int end = std::min(span.end, work_.width * layer.zoom);
    for (int x = span.begin; x < end; x += side) {
      int is_unstable = 0;
      for (int at = (x - left) * step; at < (std::min(x + side, end) - left) * step; ++at) {
        is_unstable |= std::abs(learned[at]) > kLargestStableOutput;
      }
      if (is_unstable)
        __atomic_store_n(work_.unstable + y / side * columns + x / side, 1, __ATOMIC_RELAXED);
    }
  }
}

// Runs the layer's kernel into `outputs_`, whose pointers are to the pixel at `origin`.
void TaskRunner::convolve(const Task& task, const std::vector<Span>& spans, int origin) {
  const PackedLayer& layer = program_.layers[task.layer];
  const Span read{task.top - layer.radius(), task.top + layer.band + layer.radius()};
  inputs_.clear();
  for (int y = read.begin; y < read.end; y += layer.reads_points ? kTile : 1) {
    for (const int source : layer.sources) {
      const int row = index_inside(program_.layers[source].border, y, work_.height * layer.zoom);
      // A reflected row that lies further off bears only on outputs that are discarded.
      const bool exists = row >= std::max(read.begin, 0) && row < read.end;
      append_blocks(inputs_, source, exists ? store_[source].at(row) : nullptr, origin);
    }
  }
  operands_.clear();
  for (const int operand : layer.pointwise_operands) {
    for (int y = task.top; y < task.top + layer.band; ++y) {
      append_blocks(operands_, operand, store_[operand].at(y), origin);
    }
  }
  local_spans_.clear();
  for (const Span span : spans) local_spans_.push_back({span.begin - origin, span.end - origin});
  layer.convolve(layer.kernel,
                 {inputs_.data(), operands_.data(), outputs_.data(), layer.band,
                  local_spans_.data(), int(spans.size()), workspace_, tap_pointers_.data()});
}

void TaskRunner::append_blocks(std::vector<const float*>& pointers, int value, const float* row,
                               int origin) {
  const RowStore::Rows& rows = store_[value];
  for (int block = 0; block < program_.layers[value].blocks; ++block) {
    pointers.push_back((row ? row + block * rows.block_stride : store_.zeros()) +
                       (origin - rows.origin) * program_.layers[value].pixel_floats);
  }
}

// Sets what a reader may touch beside the spans just made: the border beyond the image, and zeros
// elsewhere. Stale values would cancel in a Winograd tile only to rounding.
void TaskRunner::fill_surroundings(int value, Span lines, const std::vector<Span>& spans) {
  const PackedLayer& layer = program_.layers[value];
  const RowStore::Rows& rows = store_[value];
  const int zoom = layer.zoom * layer.upscale, width = work_.width * zoom;
  const auto for_each_block = [&](auto change) {
    for (int y = lines.begin; y < lines.end; ++y) {
      for (int block = 0; block < layer.blocks; ++block) {
        change(rows.at(y) + block * rows.block_stride);
      }
    }
  };
  const auto offset = [&](int x) { return (x - rows.origin) * lanes_; };
  const auto clear = [&](int begin, int end) {
    if (begin >= end) return;
    for_each_block([&](float* row) { std::fill(row + offset(begin), row + offset(end), 0.0f); });
  };
  const auto extend = [&](Span read, int begin, int end) {
    for (int x = begin; x < end; ++x) {
      const int from = index_inside(layer.border, x, width);
      if (from < std::max(read.begin, 0) || from >= read.end) continue;
      for_each_block([&](float* row) { std::copy_n(row + offset(from), lanes_, row + offset(x)); });
    }
  };
  work_.region.find_spans(zoom, layer.read_halo, lines, {INT_MIN, INT_MAX}, 1, local_spans_);
  for (const Span read : local_spans_) {
    int x = read.begin;
    for (const Span made : spans) {
      clear(x, std::min(made.begin * layer.upscale, read.end));
      x = std::max(x, std::min(made.end * layer.upscale, width));
    }
    clear(x, read.end);
    if (layer.border == Border::kZeros) continue;
    extend(read, std::max(read.begin, -kMaxRadius), 0);
    extend(read, width, std::min(read.end, width + kMaxRadius));
  }
}

}  // namespace armcuda::cpu
