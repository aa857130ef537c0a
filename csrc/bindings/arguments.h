// Conversion of the package's Python objects to what the engines take.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "core/edge_score.h"
#include "core/image.h"
#include "core/planner.h"
#include "core/program.h"

namespace armcuda::bindings {

namespace py = pybind11;

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// `Image.native()`: address, sample type, (height, width, channels), strides in bytes.
using NativeImage = std::tuple<uintptr_t, int, std::array<int, 3>, std::array<int64_t, 3>>;

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

inline ImageView to_view(const NativeImage& image) {
  const auto& [address, type, shape, strides] = image;
  require(type >= 0 && type <= int(SampleType::kFloat64), "unknown sample type");
  require(shape[0] > 0 && shape[1] > 0, "an image needs at least one pixel");
  require(shape[2] == 1 || shape[2] == 3, "an engine takes 1 or 3 channels");
  return {reinterpret_cast<char*>(address),
          SampleType(type),
          shape[0],
          shape[1],
          shape[2],
          strides[0],
          strides[1],
          strides[2]};
}

inline void require_enlargement(const ImageView& source, const ImageView& target, int scale) {
  require(target.height == int64_t(source.height) * scale &&
              target.width == int64_t(source.width) * scale && target.channels == source.channels,
          "the target must be the source's size times the scale");
}

inline void require_patch(int patch) {
  require(patch >= 8 && patch <= kMaxPatch && patch % 8 == 0,
          "a patch's side must be 8, 16 ... 64");
}

inline PatchGrid to_grid(int height, int width, int patch, const py::array& per_patch) {
  require_patch(patch);
  const PatchGrid grid{height, width, patch};
  require(height > 0 && width > 0 && per_patch.ndim() == 2 && per_patch.shape(0) == grid.rows() &&
              per_patch.shape(1) == grid.columns(),
          "a plan needs one entry for each patch of the image");
  return grid;
}

inline void require_branches(const Array<uint8_t>& branches, int count) {
  const auto exists = [count](int branch) { return branch < count || branch == kUnchanged; };
  require(std::all_of(branches.data(), branches.data() + branches.size(), exists),
          "a plan names a branch that the model lacks");
}

inline EdgeOperator to_operator(int code) {
  require(code >= 0 && code <= int(EdgeOperator::kSeamless), "unknown edge operator");
  return EdgeOperator(code);
}

template <typename T>
std::vector<T> to_vector(const py::handle& object) {
  const auto array = object.cast<Array<T>>();
  return {array.data(), array.data() + array.size()};
}

template <typename Enum>
Enum to_enum(const py::handle& object, Enum last, const char* complaint) {
  const int code = object.cast<int>();
  require(code >= 0 && code <= int(last), complaint);
  return Enum(code);
}

inline Border to_border(const py::handle& object) {
  return to_enum(object, Border::kReflect, "unknown border");
}

inline Instruction to_instruction(const py::handle& object) {
  const auto integer = [&](const char* name) { return object.attr(name).cast<int>(); };
  const auto floats = [&](const char* name) { return to_vector<float>(object.attr(name)); };
  Instruction made{object.attr("sources").cast<std::vector<int>>(),
                   {},
                   integer("gate"),
                   object.attr("gate_adds_sum").cast<bool>(),
                   integer("inputs"),
                   integer("outputs"),
                   integer("kernel"),
                   integer("groups"),
                   integer("upscale"),
                   integer("zoom"),
                   integer("halo"),
                   to_border(object.attr("border")),
                   to_enum(object.attr("activation"), Activation::kClip, "unknown activation"),
                   object.attr("low").cast<float>(),
                   object.attr("high").cast<float>(),
                   floats("weights"),
                   floats("bias"),
                   floats("slopes"),
                   floats("offset")};
  for (const auto& [value, weight] :
       object.attr("addends").cast<std::vector<std::pair<int, float>>>()) {
    made.addends.push_back({value, weight});
  }
  require(made.addends.size() <= kMaxAddends, "an instruction has too many addends");
  const size_t outputs = made.outputs;
  require(
      made.weights.size() == outputs * (made.inputs / made.groups) * made.kernel * made.kernel &&
          made.bias.size() == outputs && made.slopes.size() == outputs &&
          made.offset.size() == outputs,
      "an instruction's weights do not match its shape");
  return made;
}

// One `program.Program` for each branch from 1 up.
inline std::vector<Program> to_programs(const py::sequence& objects) {
  std::vector<Program> programs;
  for (py::handle object : objects) {
    const auto mean = object.attr("mean").cast<std::array<float, 3>>();
    Program& program = programs.emplace_back(
        Program{object.attr("scale").cast<int>(),
                object.attr("fold").cast<int>(),
                to_border(object.attr("border")),
                {mean[0], mean[1], mean[2]},
                to_enum(object.attr("skip"), Interpolation::kNearest, "unknown interpolation"),
                object.attr("skip_weight").cast<float>(),
                {}});
    for (py::handle instruction : object.attr("instructions")) {
      program.instructions.push_back(to_instruction(instruction));
    }
  }
  require(!programs.empty(), "a network needs at least one program");
  return programs;
}

}  // namespace armcuda::bindings
