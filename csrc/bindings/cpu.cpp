// armcuda._cpu: the CPU engine, and the planner that every engine uses.
#include <string>

#include "bindings/arguments.h"
#include "bindings/pixels.h"
#include "bindings/planes.h"
#include "core/planner.h"
#include "cpu/dispatch.h"
#include "cpu/engine.h"

namespace armcuda::bindings {
namespace {

using cpu::Engine;

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels* kernels : cpu::usable_kernels()) names.push_back(kernels->name);
  return names;
}

const cpu::Kernels& kernels_named(const std::string& instruction_set) {
  for (const cpu::Kernels* kernels : cpu::usable_kernels()) {
    if (instruction_set == kernels->name) return *kernels;
  }
  throw std::invalid_argument("this processor does not run " + instruction_set);
}

bool gains_from_integers(const std::string& instruction_set) {
  return cpu::gains_from_integers(kernels_named(instruction_set));
}

std::unique_ptr<Engine> make_engine(const py::sequence& objects, const std::string& instruction_set,
                                    bool integers) {
  require(!integers || gains_from_integers(instruction_set), "these kernels have no int16 here");
  return std::make_unique<Engine>(to_programs(objects), kernels_named(instruction_set), integers);
}

std::pair<float, float> value_range(const Engine& engine, const NativeImage& image) {
  const auto& [address, type, shape, strides] = image;
  ImageView view = to_view({address, type, {shape[0], shape[1], 1}, strides});
  view.channels = shape[2];
  py::gil_scoped_release release;
  return engine.value_range(view);
}

Array<int32_t> edge_scores(const Engine& engine, const NativeImage& image, int patch, int op,
                           int threads) {
  require_patch(patch);
  const ImageView view = to_view(image);
  Array<int32_t> scores({divide_up(view.height, patch), divide_up(view.width, patch)});
  int32_t* out = scores.mutable_data();
  {
    py::gil_scoped_release release;
    engine.edge_scores(view, patch, to_operator(op), threads, out);
  }
  return scores;
}

Array<uint8_t> upscale(const Engine& engine, const NativeImage& source, const NativeImage& target,
                       int patch, const Array<uint8_t>& branches, int threads) {
  const ImageView from = to_view(source), to = to_view(target);
  require_enlargement(from, to, engine.scale());
  const PatchGrid grid = to_grid(from.height, from.width, patch, branches);
  require_branches(branches, engine.branch_count());
  std::vector<uint8_t> wild(grid.count());
  {
    py::gil_scoped_release release;
    engine.upscale(from, to, patch, branches.data(), threads, wild.data());
  }
  return Array<uint8_t>({grid.rows(), grid.columns()}, wild.data());
}

std::array<double, 4> count_work(const Engine& engine, int height, int width, int patch,
                                 const Array<uint8_t>& branches, int threads) {
  const PatchGrid grid = to_grid(height, width, patch, branches);
  require_branches(branches, engine.branch_count());
  require(threads > 0, "a count needs a thread");
  const cpu::WorkCount count = engine.count_work(grid, branches.data(), threads);
  return {count.total, count.longest_task, count.context, count.elapsed};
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
  bind_planes(module);
  module.def("gains_from_integers", gains_from_integers);
  module.def("switches", switches);
  bind_pixels(module);
  py::class_<Engine>(module, "Engine", py::module_local())
      .def(py::init(&make_engine))
      .def("value_range", value_range)
      .def("edge_scores", edge_scores)
      .def("upscale", upscale)
      .def("uses_integers", &Engine::uses_integers)
      .def("count_work", count_work)
      .def("peak_gflops", &Engine::peak_gflops);
  py::class_<Planner>(module, "Planner", py::module_local())
      .def(py::init(&make_planner))
      .def("cost", cost)
      .def("spend", spend);
}

}  // namespace armcuda::bindings
