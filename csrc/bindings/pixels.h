// The part of armcuda._cpu that works on pixels without a network.
#pragma once

#include <utility>

#include "bindings/arguments.h"
#include "cpu/changes.h"
#include "cpu/pixels.h"
#include "cpu/resample.h"

namespace armcuda::bindings {

using TapArrays = std::pair<Array<int32_t>, Array<float>>;

inline const cpu::Kernels& kernels_named(const std::string& instruction_set) {
  for (const cpu::Kernels& kernels : cpu::usable_kernels()) {
    if (instruction_set == kernels.name) return kernels;
  }
  throw std::invalid_argument("this processor does not run " + instruction_set);
}

inline ImageView to_view_with_alpha(const NativeImage& image) {
  const auto& [address, type, shape, strides] = image;
  require(shape[2] >= 1 && shape[2] <= 4, "an image has 1 to 4 channels");
  ImageView view = to_view({address, type, {shape[0], shape[1], 1}, strides});
  view.channels = shape[2];
  return view;
}

inline cpu::Taps to_taps(const TapArrays& arrays, int positions) {
  const auto& [first, weights] = arrays;
  require(first.size() == positions && weights.ndim() == 2 && weights.shape(0) == positions,
          "a filter needs taps for each position of the result");
  return {first.data(), weights.data(), int(weights.shape(1))};
}

inline void resample(const NativeImage& source, const NativeImage& target, const TapArrays& rows,
                     const TapArrays& columns, bool wrap, int threads) {
  const ImageView from = to_view_with_alpha(source), to = to_view_with_alpha(target);
  require(from.channels == to.channels, "the target must have the source's channels");
  const cpu::Taps down = to_taps(rows, to.height), across = to_taps(columns, to.width);
  py::gil_scoped_release release;
  cpu::resample(from, to, down, across, wrap, threads);
}

inline std::pair<ImageView, ImageView> to_like_views(const NativeImage& first,
                                                     const NativeImage& second) {
  require(std::get<1>(first) == std::get<1>(second) && std::get<2>(first) == std::get<2>(second),
          "the images must have one shape and type");
  return {to_view_with_alpha(first), to_view_with_alpha(second)};
}

inline Array<bool> find_changes(const NativeImage& image, const NativeImage& last, int patch,
                                int reach) {
  require_patch(patch);
  const auto [now, before] = to_like_views(image, last);
  require(before.pixel_stride == before.channels * sample_size(before.type) && reach >= 0,
          "the last frame must have packed pixels, and the reach be 0 or more");
  Array<bool> changed({divide_up(now.height, patch), divide_up(now.width, patch)});
  bool* flags = changed.mutable_data();
  {
    py::gil_scoped_release release;
    cpu::find_changes(now, before, patch, reach, flags);
  }
  return changed;
}

inline void copy_image(const NativeImage& source, const NativeImage& target, int threads) {
  const auto [from, to] = to_like_views(source, target);
  py::gil_scoped_release release;
  cpu::copy_image(from, to, threads);
}

inline std::array<float, 2> value_range(const NativeImage& image, const std::string& isa) {
  const ImageView view = to_view_with_alpha(image);
  const cpu::Kernels& kernels = kernels_named(isa);
  std::array<float, 2> range;
  py::gil_scoped_release release;
  kernels.find_range(view, range.data());
  return range;
}

inline Array<int32_t> edge_scores(const NativeImage& image, int patch, int op,
                                  const std::string& isa, int threads) {
  require_patch(patch);
  const ImageView view = to_view(image);
  Array<int32_t> scores({divide_up(view.height, patch), divide_up(view.width, patch)});
  int32_t* out = scores.mutable_data();
  {
    py::gil_scoped_release release;
    cpu::edge_scores(kernels_named(isa), view, patch, to_operator(op), threads, out);
  }
  return scores;
}

inline void interpolate(const NativeImage& source, const NativeImage& target, int patch,
                        const Array<uint8_t>& branches, const std::string& isa, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require_enlargement(from, to, clamped(to.width / from.width, 1, kMaxScale));
  to_grid(from.height, from.width, patch, branches);
  py::gil_scoped_release release;
  cpu::interpolate(kernels_named(isa), from, to, patch, branches.data(), threads);
}

inline void bind_pixels(py::module_& module) {
  module.def("value_range", value_range);
  module.def("edge_scores", edge_scores);
  module.def("interpolate", interpolate);
  module.def("resample", resample);
  module.def("find_changes", find_changes);
  module.def("copy_image", copy_image);
}

}  // namespace armcuda::bindings
