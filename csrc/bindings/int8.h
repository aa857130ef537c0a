// The part of armcuda._cpu that runs planes of integers through a network in int8.
#pragma once

#include <algorithm>
#include <string>

#include "bindings/pixels.h"
#include "cpu/int8/engine.h"

namespace armcuda::bindings {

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

inline NewJob upscaling_plane(const cpu::int8::Int8Engine& engine, const NativeImage& source,
                              const NativeImage& target, int patch, const Array<uint8_t>& branches,
                              int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require(is_integer_plane(from) && is_integer_plane(to),
          "a plane has one channel, of uint8 or uint16");
  require_plan(engine, from, to, patch, branches);
  return new_job(engine.upscale(from, to, patch, branches.data()), threads);
}

inline void bind_int8(py::module_& module) {
  py::class_<cpu::int8::Int8Engine>(module, "Int8Engine", py::module_local())
      .def(py::init(&make_int8_engine))
      .def("upscaling", upscaling_plane, py::keep_alive<0, 1>());
}

}  // namespace armcuda::bindings
