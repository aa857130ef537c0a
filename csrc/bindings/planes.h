// The part of armcuda._cpu that works on the planes of a video frame.
#pragma once

#include <pybind11/functional.h>

#include <algorithm>
#include <string>

#include "bindings/pixels.h"
#include "cpu/filter.h"
#include "cpu/int8/engine.h"

namespace armcuda::bindings {

inline ImageView to_plane(const NativeImage& image) {
  const ImageView view = to_view(image);
  require(
      view.channels == 1 && (view.type == SampleType::kUint8 || view.type == SampleType::kUint16),
      "a plane has one channel, of uint8 or uint16");
  return view;
}

inline cpu::int8::IntegerNetwork to_integer_network(const py::handle& objects, int scale) {
  cpu::int8::IntegerNetwork network;
  int channels = 1;
  for (const py::handle object : objects) {
    const auto numbers = [&](const char* name) { return to_vector<int32_t>(object.attr(name)); };
    cpu::int8::IntegerLayer layer{channels,           0,
                                  numbers("weights"), numbers("bias"),
                                  numbers("shift"),   numbers("multiplier"),
                                  numbers("zero")};
    const size_t outputs = layer.outputs = channels = int(layer.bias.size());
    require(outputs > 0 && layer.weights.size() == outputs * layer.inputs * 9 &&
                layer.shift.size() == outputs && layer.multiplier.size() == outputs &&
                layer.zero.size() == outputs &&
                *std::min_element(layer.multiplier.begin(), layer.multiplier.end()) > 0,
            "a layer's numbers do not match its shape");
    network.push_back(std::move(layer));
  }
  require(network.size() >= 2 && channels == scale * scale,
          "a network needs two layers, and an output for each pixel that it makes");
  return network;
}

inline cpu::int8::Int8Engine make_int8_engine(const py::sequence& objects, int scale,
                                              const std::string& name) {
  const cpu::Kernels& kernels = kernels_named(name);
  require(kernels.int8, "these kernels do not multiply bytes");
  require(scale >= 1 && scale <= cpu::int8::kLargestScale, "the int8 engine's scale is 1 to 4");
  std::vector<cpu::int8::IntegerNetwork> networks;
  for (const py::handle network : objects) networks.push_back(to_integer_network(network, scale));
  return cpu::int8::Int8Engine(networks, scale, *kernels.int8);
}

inline void upscale_plane(const cpu::int8::Int8Engine& engine, const NativeImage& source,
                          const NativeImage& target, int patch, const Array<uint8_t>& branches,
                          int threads) {
  const ImageView from = to_plane(source), to = to_plane(target);
  require_enlargement(from, to, engine.scale());
  to_grid(from.height, from.width, patch, branches);
  require_branches(branches, engine.branch_count());
  require(threads > 0, "an engine needs a thread");
  py::gil_scoped_release release;
  engine.upscale(from, to, patch, branches.data(), threads);
}

// The fields of `cpu::Filter`, but for `wrap`.
using NativeFilter = std::tuple<std::vector<std::pair<NativeImage, float>>, float, TapArrays,
                                TapArrays, NativeImage, int, int, bool>;

inline void filter_planes(const std::vector<NativeFilter>& given, bool wrap,
                          const std::string& name, int threads,
                          const std::function<void()>& meanwhile) {
  std::vector<cpu::Filter> filters;
  for (const auto& [terms, offset, rows, columns, target, depth, shift, adds] : given) {
    const ImageView to = to_plane(target);
    require(depth > 0 && shift >= 0 && depth + shift <= 8 * sample_size(to.type),
            "the target's samples have too few bits");
    require(!terms.empty() && terms.size() <= cpu::kMaxTerms, "a filter has 1 to 3 terms");
    cpu::Filter& filter = filters.emplace_back(cpu::Filter{{},
                                                           0,
                                                           offset,
                                                           to_taps(rows, to.height),
                                                           to_taps(columns, to.width),
                                                           wrap,
                                                           to,
                                                           depth,
                                                           shift,
                                                           adds});
    for (const auto& [image, weight] : terms) {
      require(std::get<2>(image) == std::get<2>(terms[0].first), "the terms must have one shape");
      filter.terms[filter.term_count++] = {to_plane(image), weight};
    }
  }
  const cpu::Kernels& kernels = kernels_named(name);
  py::gil_scoped_release release;
  cpu::run_filters(filters, kernels, threads, meanwhile);
}

inline void bind_planes(py::module_& module) {
  module.def("filter_planes", filter_planes);
  py::class_<cpu::int8::Int8Engine>(module, "Int8Engine", py::module_local())
      .def(py::init(&make_int8_engine))
      .def("upscale", upscale_plane);
}

}  // namespace armcuda::bindings
