// The part of armcuda._cpu that works on pixels without a network.
#pragma once

#include <optional>
#include <utility>

#include "bindings/job.h"
#include "cpu/changes.h"
#include "cpu/copy.h"
#include "cpu/pixels.h"
#include "cpu/resample.h"
#include "cpu/rows.h"

namespace armcuda::bindings {

inline ImageView to_view_with_alpha(const NativeImage& image) {
  const auto& [address, type, shape, strides] = image;
  require(shape[2] >= 1 && shape[2] <= 4, "an image has 1 to 4 channels");
  ImageView view = to_view({address, type, {shape[0], shape[1], 1}, strides});
  view.channels = shape[2];
  return view;
}

inline bool is_integer_plane(const ImageView& image) {
  return image.channels == 1 && cpu::full_scale(image.type) > 1;
}

using TapArrays = std::pair<Array<int32_t>, Array<float>>;

inline cpu::Taps to_taps(const TapArrays& arrays, int positions, py::list& kept) {
  const auto& [first, weights] = arrays;
  require(first.size() == positions && weights.ndim() == 2 && weights.shape(0) == positions &&
              weights.shape(1) > 0 && std::is_sorted(first.data(), first.data() + positions),
          "a resampling needs taps, in order, for each position of the result");
  kept.append(first), kept.append(weights);
  return {first.data(), weights.data(), int(weights.shape(1))};
}

// `lanczos.NativeResampling`.
using NativeResampling = std::tuple<std::vector<std::pair<NativeImage, float>>, NativeImage,
                                    TapArrays, TapArrays, float, float, int, bool>;

inline cpu::Resampling to_resampling(const NativeResampling& given, bool wrap, py::list& kept) {
  const auto& [terms, target, rows, columns, white, offset, shift, adds] = given;
  const ImageView to = to_view_with_alpha(target);
  require(shift >= 0 && shift < 16 && white > 0 && white * (1 << shift) <= cpu::full_scale(to.type),
          "the target's samples have too few bits");
  require(!terms.empty() && terms.size() <= cpu::kMaxTerms, "a resampling has 1 to 3 terms");
  const cpu::Taps down = to_taps(rows, to.height, kept), across = to_taps(columns, to.width, kept);
  cpu::Resampling made{{}, 0, offset, down, across, wrap, to, white, shift, adds};
  for (const auto& [image, weight] : terms) {
    const ImageView from = to_view_with_alpha(image);
    require(std::get<2>(image) == std::get<2>(terms[0].first) && from.channels == to.channels,
            "the terms must have one shape, and the target's channels");
    require((terms.size() == 1 && !shift && !adds && white == cpu::full_scale(to.type)) ||
                (is_integer_plane(from) && is_integer_plane(to)),
            "only planes of integers can be mixed, shifted or added to");
    made.terms[made.term_count++] = {from, weight};
  }
  return made;
}

inline NewJob resampling(const std::vector<NativeResampling>& given, bool wrap,
                         const std::string& isa, int threads) {
  std::vector<cpu::Resampling> resamplings;
  py::list kept;
  for (const NativeResampling& each : given) resamplings.push_back(to_resampling(each, wrap, kept));
  return new_job(cpu::resample(kernels_named(isa), resamplings), threads, py::none(), kept);
}

inline NewJob finding_changes(const NativeImage& image, const NativeImage& last, int patch,
                              int reach) {
  require_patch(patch);
  require(std::get<1>(image) == std::get<1>(last) && std::get<2>(image) == std::get<2>(last),
          "the images must have one shape and type");
  const ImageView now = to_view_with_alpha(image), before = to_view_with_alpha(last);
  require(before.pixel_stride == before.channels * sample_size(before.type) && reach >= 0,
          "the last frame must have packed pixels, and the reach be 0 or more");
  Array<bool> changed({divide_up(now.height, patch), divide_up(now.width, patch)});
  return new_job(cpu::find_changes(now, before, patch, reach, changed.mutable_data()), 1, changed);
}

inline NewJob copying(const NativeImage& source, const NativeImage& target, int threads,
                      const std::optional<Array<bool>>& where, int cell) {
  const ImageView from = to_view_with_alpha(source), to = to_view_with_alpha(target);
  require_enlargement(from, to, to.width / from.width);
  require(from.type == to.type && cell > 0,
          "a copy needs images of one type, and a cell of a pixel or more");
  if (!where) return new_job(cpu::copy_image(from, to, nullptr, 1), threads);
  require(where->ndim() == 2 && where->shape(0) == divide_up(to.height, cell) &&
              where->shape(1) == divide_up(to.width, cell),
          "a mask needs one entry for each cell of the target");
  return new_job(cpu::copy_image(from, to, where->data(), cell), threads, py::none(), *where);
}

inline NewJob finding_contrasts(const NativeImage& image, int patch, const Array<bool>& wanted,
                                uint8_t enough, const std::string& isa, int threads) {
  const ImageView view = to_view(image);
  const PatchGrid grid = to_grid(view.height, view.width, patch, wanted);
  Array<uint8_t> contrasts({grid.rows(), grid.columns()});
  return new_job(cpu::patch_contrasts(kernels_named(isa), view, patch, wanted.data(), enough,
                                      contrasts.mutable_data()),
                 threads, contrasts, wanted);
}

inline NewJob finding_ranges(const NativeImage& image, const std::string& isa) {
  const ImageView view = to_view_with_alpha(image);
  Array<float> ranges(2 * cpu::Bands(view).count());
  return new_job(cpu::value_ranges(kernels_named(isa), view, ranges.mutable_data()), 1, ranges);
}

inline NewJob comparing(const NativeImage& first, const NativeImage& second, const std::string& isa,
                        int threads) {
  const ImageView one = to_view(first), other = to_view(second);
  require(std::get<2>(first) == std::get<2>(second), "the pictures must have one shape");
  for (const ImageView& each : {one, other}) {
    require(each.type == SampleType::kUint8 && each.channels == 3 && cpu::is_packed(each),
            "only packed RGB bytes can be compared");
  }
  Array<double> sums({divide_up(one.height, cpu::kComparedRows), 3});
  auto* bands = reinterpret_cast<cpu::Differences*>(sums.mutable_data());
  return new_job(cpu::differences(kernels_named(isa), one, other, bands), threads, sums);
}

inline NewJob scoring(const NativeImage& image, int patch, int op, const std::string& isa,
                      int threads) {
  require_patch(patch);
  const ImageView view = to_view(image);
  Array<int32_t> scores({divide_up(view.height, patch), divide_up(view.width, patch)});
  return new_job(
      cpu::edge_scores(kernels_named(isa), view, patch, to_operator(op), scores.mutable_data()),
      threads, scores);
}

inline NewJob interpolating(const NativeImage& source, const NativeImage& target, int patch,
                            const Array<uint8_t>& skipped, const std::string& isa, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require_enlargement(from, to, clamped(to.width / from.width, 1, kMaxScale));
  to_grid(from.height, from.width, patch, skipped);
  return new_job(cpu::interpolation(kernels_named(isa), from, to, patch, skipped.data()), threads);
}

inline void bind_pixels(py::module_& module) {
  using namespace py::literals;
  module.def("comparing", comparing);
  module.def("copying", copying, "source"_a, "target"_a, "threads"_a, "where"_a = py::none(),
             "cell"_a = 1);
  module.def("finding_contrasts", finding_contrasts);
  module.def("finding_changes", finding_changes);
  module.def("finding_ranges", finding_ranges);
  module.def("interpolating", interpolating);
  module.def("resampling", resampling);
  module.def("scoring", scoring);
}

}  // namespace armcuda::bindings
