// The part of armcuda._cpu that runs networks in int8.
#pragma once

#include <algorithm>
#include <string>

#include "bindings/pixels.h"
#include "cpu/int8/engine.h"

namespace armcuda::bindings {

using cpu::int8::Int8Engine;

inline cpu::int8::IntegerNetwork to_integer_network(const py::handle& objects, int channels,
                                                    int scale) {
  cpu::int8::IntegerNetwork network;
  int inputs = channels;
  for (py::handle object : objects) {
    const auto weights = to_vector<int32_t>(object.attr("weights"));
    const int outputs = int(py::len(object.attr("bias")));
    const auto numbers = [&](const char* name) {
      std::vector<int32_t> values = to_vector<int32_t>(object.attr(name));
      require(outputs > 0 && int(values.size()) == outputs &&
                  int(weights.size()) == outputs * inputs * 9,
              "a layer's numbers do not match its shape");
      return values;
    };
    network.push_back({inputs, outputs, weights, numbers("bias"), numbers("shift"),
                       numbers("multiplier"), numbers("zero"), numbers("slope"), numbers("upper"),
                       numbers("lower")});
    const std::vector<int32_t>& multipliers = network.back().multiplier;
    require(*std::min_element(multipliers.begin(), multipliers.end()) > 0,
            "a multiplier must be positive");
    inputs = outputs;
  }
  require(network.size() >= 2 && network.size() <= cpu::int8::kMaxLayers &&
              inputs == channels * scale * scale,
          "a network needs 2 to 64 layers, and an output for each sample that it makes");
  return network;
}

inline Int8Engine make_int8_engine(const py::sequence& objects, int channels, int scale,
                                   const std::string& isa) {
  const cpu::Kernels& kernels = kernels_named(isa);
  require(kernels.int8, "these kernels do not multiply bytes");
  require(channels == 1 || channels == 3, "a network takes 1 or 3 channels");
  require(scale >= 1 && scale <= (channels == 1 ? cpu::int8::kLargestPlaneScale : kMaxScale),
          "in int8 the scale is 1 to 4 for a plane, and 1 to 8 for colour");
  std::vector<cpu::int8::IntegerNetwork> networks;
  for (py::handle network : objects)
    networks.push_back(to_integer_network(network, channels, scale));
  require(!networks.empty(), "an engine needs a network");
  return Int8Engine(networks, scale, kernels);
}

inline NewJob upscaling_in_int8(const Int8Engine& engine, const NativeImage& source,
                                const NativeImage& target, int patch,
                                const Array<uint8_t>& branches, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require(engine.is_colour() || (is_integer_plane(from) && is_integer_plane(to)),
          "a plane has one channel, of uint8 or uint16");
  require_plan(engine, from, to, patch, branches);
  return new_job(engine.upscale(from, to, patch, branches.data()), threads);
}

inline void bind_int8(py::module_& module) {
  py::class_<Int8Engine>(module, "Int8Engine", py::module_local())
      .def(py::init(&make_int8_engine))
      .def("upscaling", upscaling_in_int8, py::keep_alive<0, 1>());
}

}  // namespace armcuda::bindings
