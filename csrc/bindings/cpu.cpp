// armcuda._cpu: the CPU engine, and the planner that every engine uses.
#include <string>

#include "bindings/arguments.h"
#include "bindings/int8.h"
#include "bindings/pixels.h"
#include "core/planner.h"
#include "cpu/dispatch.h"
#include "cpu/float/engine.h"

namespace armcuda::bindings {
namespace {

using cpu::FloatEngine;

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels& kernels : cpu::usable_kernels()) names.push_back(kernels.name);
  return names;
}

NewJob packing(const py::sequence& programs, const std::string& isa, bool integers, int threads) {
  require(!integers || kernels_named(isa).has_int16, "these kernels have no int16");
  const py::object engine = py::cast(std::make_unique<FloatEngine>(kernels_named(isa)));
  return new_job(engine.cast<FloatEngine&>().pack(to_programs(programs), integers), threads,
                 engine);
}

NewJob upscaling(const FloatEngine& engine, const NativeImage& source, const NativeImage& target,
                 int patch, const Array<uint8_t>& branches, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require_plan(engine, from, to, patch, branches);
  Array<uint8_t> unstable({branches.shape(0), branches.shape(1)});
  std::fill_n(unstable.mutable_data(), unstable.size(), 0);
  return new_job(engine.upscale(from, to, patch, branches.data(), unstable.mutable_data()), threads,
                 unstable);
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

NewJob costing(const Planner& planner, int height, int width, int patch,
               const Array<uint8_t>& branches) {
  const PatchGrid grid = to_grid(height, width, patch, branches);
  require_branches(branches, planner.branch_count());
  Array<double> cost(std::vector<py::ssize_t>{});
  return new_job(cpu::in_steps(planner.cost(grid, branches.data(), cost.mutable_data())), 1, cost,
                 branches);
}

NewJob spending(const Planner& planner, int height, int width, int patch,
                const Array<int32_t>& scores, std::array<int, 3> bins, const Array<double>& quality,
                double budget) {
  const PatchGrid grid = to_grid(height, width, patch, scores);
  require(bins[0] < bins[1] && bins[2] > 0 && quality.size() == planner.branch_count() * bins[2],
          "a table needs one entry for each branch and bin");
  Array<uint8_t> branches({grid.rows(), grid.columns()});
  auto step = planner.spend(grid, scores.data(), {bins[0], bins[1], bins[2]}, quality.data(),
                            budget, branches.mutable_data());
  return new_job(cpu::in_steps(std::move(step)), 1, branches, py::make_tuple(scores, quality));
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
  bind_job(module);
  bind_pixels(module);
  bind_int8(module);
  py::class_<FloatEngine>(module, "FloatEngine", py::module_local())
      .def("upscaling", upscaling, py::keep_alive<0, 1>())
      .def("uses_integers", &FloatEngine::uses_integers);
  module.def("packing", packing);
  py::class_<Planner>(module, "Planner", py::module_local())
      .def(py::init(&make_planner))
      .def("costing", costing, py::keep_alive<0, 1>())
      .def("spending", spending, py::keep_alive<0, 1>());
  module.def("switches", switches);
}

}  // namespace armcuda::bindings
