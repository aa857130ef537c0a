#include "cpu/result_writer.h"

#include <algorithm>

namespace armcuda::cpu {

ResultWriter::ResultWriter(const Kernels& kernels, const ImageView& source, const ImageView& target,
                           const Region& region, Interpolation kind, float weight, Scratch& scratch)
    : kernels_(kernels),
      source_(source),
      target_(target),
      region_(region),
      kind_(kind),
      weight_(weight),
      scale_(target.width / source.width),
      stride_((kMaxRun + kMaxLanes) * scale_),
      rows_(scratch.take(kKeptRows * 3 * stride_)) {}

void ResultWriter::write(int target_y, LearnedRow learned) {
  const int y = target_y / scale_, phase = target_y % scale_;
  const uint32_t mask = region_.rows[(y - region_.top) / region_.patch];
  if (!mask) return;
  if (mask != mask_) {
    mask_ = mask;
    region_.find_spans(1, 0, {y, y + 1}, {0, source_.width}, 1, spans_);
    std::fill_n(kept_, kKeptRows, -1);
  }
  const float* rows[4] = {};
  ResultRow row{{},       {}, stride_, nullptr, learned.step, learned.upscale, learned.plane_stride,
                target_y, 0,  0};
  for (int index = 0; index < 4 && kind_ != Interpolation::kNone; ++index) {
    // Of the five taps, a phase has no use for the one that is furthest away.
    const int tap = index + (2 * phase >= scale_);
    rows[index] = stretched(clamped(y + tap - kInterpolationRadius, 0, source_.height - 1));
    row.weights[index] = weight_ * interpolation_weight(kind_, scale_, phase, tap);
  }
  for (const Span span : spans_) {
    row.x = span.begin * scale_;
    row.count = (span.end - span.begin) * scale_;
    for (int index = 0; index < 4 && rows[0]; ++index) {
      row.stretched[index] = rows[index] + (span.begin - region_.left) * scale_;
    }
    if (learned.floats) {
      row.learned = learned.floats + (row.x / learned.upscale - learned.origin) * learned.step;
    }
    kernels_.write_row(row, target_);
  }
}

const float* ResultWriter::stretched(int y) {
  float* row = rows_ + y % kKeptRows * 3 * stride_;
  if (kept_[y % kKeptRows] != y) {
    kept_[y % kKeptRows] = y;
    for (const Span span : spans_) {
      kernels_.stretch_row(source_, y, span, kind_, scale_,
                           row + (span.begin - region_.left) * scale_, stride_);
    }
  }
  return row;
}

}  // namespace armcuda::cpu
