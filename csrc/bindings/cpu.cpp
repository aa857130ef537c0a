// armcuda._cpu: the CPU engine, and the planner that every engine uses.
#include <string>

#include "bindings/arguments.h"
#include "bindings/pixels.h"
#include "bindings/planes.h"
#include "core/planner.h"
#include "cpu/dispatch.h"
#include "cpu/float/engine.h"

namespace armcuda::bindings {
namespace {

using Engine = cpu::FloatEngine;

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels& kernels : cpu::usable_kernels()) names.push_back(kernels.name);
  return names;
}

std::unique_ptr<Engine> make_engine(const py::sequence& objects, const std::string& instruction_set,
                                    bool integers) {
  require(!integers || kernels_named(instruction_set).has_int16, "these kernels have no int16");
  return std::make_unique<Engine>(to_programs(objects), kernels_named(instruction_set), integers);
}

Array<uint8_t> upscale(const Engine& engine, const NativeImage& source, const NativeImage& target,
                       int patch, const Array<uint8_t>& branches, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require_enlargement(from, to, engine.scale());
  const PatchGrid grid = to_grid(from.height, from.width, patch, branches);
  require_branches(branches, engine.branch_count());
  std::vector<uint8_t> unstable(grid.count());
  {
    py::gil_scoped_release release;
    engine.upscale(from, to, patch, branches.data(), threads, unstable.data());
  }
  return Array<uint8_t>({grid.rows(), grid.columns()}, unstable.data());
}

Planner make_planner(const std::vector<std::vector<std::tuple<int, int, double>>>& branches,
                     int fold) {
  require(branches.size() >= 2, "a planner needs interpolation and a network");
  std::vector<std::vector<LayerCost>> costs(branches.size());
  for (size_t branch = 0; branch < branches.size(); ++branch) {
    for (const auto& [zoom, halo, work] : branches[branch])
      costs[branch].push_back({zoom, halo, work});
  }
  return Planner(std::move(costs), fold);
}

double cost(const Planner& planner, int height, int width, int patch,
            const Array<uint8_t>& branches) {
  const PatchGrid grid = to_grid(height, width, patch, branches);
  require_branches(branches, planner.branch_count());
  return planner.cost(grid, branches.data());
}

Array<uint8_t> spend(const Planner& planner, int height, int width, int patch,
                     const Array<int32_t>& scores, std::array<int, 3> bins,
                     const Array<double>& quality, double budget) {
  const PatchGrid grid = to_grid(height, width, patch, scores);
  require(bins[0] < bins[1] && bins[2] > 0 && quality.size() == planner.branch_count() * bins[2],
          "a table needs one entry for each branch and bin");
  const auto branches =
      planner.spend(grid, scores.data(), {bins[0], bins[1], bins[2]}, quality.data(), budget);
  return Array<uint8_t>({grid.rows(), grid.columns()}, branches.data());
}

std::vector<std::tuple<int, int, double>> switches(const std::vector<double>& work,
                                                   const Array<double>& quality) {
  require(quality.ndim() == 2 && size_t(quality.shape(0)) == work.size(),
          "a table needs one row for each branch");
  std::vector<std::tuple<int, int, double>> found;
  for (const Switch& each : switches_by_gain(work, quality.data(), int(quality.shape(1)))) {
    found.emplace_back(each.bin, each.branch, each.gain);
  }
  return found;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  module.def("instruction_sets", instruction_sets);
  module.def("has_int16", [](const std::string& name) { return kernels_named(name).has_int16; });
  module.def("has_int8", [](const std::string& name) { return bool(kernels_named(name).int8); });
  bind_planes(module);
  module.def("switches", switches);
  bind_pixels(module);
  py::class_<Engine>(module, "Engine", py::module_local())
      .def(py::init(&make_engine))
      .def("upscale", upscale)
      .def("uses_integers", &Engine::uses_integers);
  py::class_<Planner>(module, "Planner", py::module_local())
      .def(py::init(&make_planner))
      .def("cost", cost)
      .def("spend", spend);
}

}  // namespace armcuda::bindings
