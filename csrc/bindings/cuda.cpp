// `armcuda._cuda`. Device memory and streams belong to the caller, and arrive as addresses.
#include <algorithm>
#include <set>
#include <string>

#include "bindings/arguments.h"
#include "cuda/device.h"
#include "cuda/engine.h"
#include "cuda/range.h"

namespace armcuda::bindings {
namespace {

using Limits = std::tuple<int, int, int, int64_t>;

template <typename T>
T* pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

Limits limits_of(int device) {
  const cuda::DeviceLimits limits = cuda::device_limits(device);
  return {limits.processors, limits.block_shared_bytes, limits.processor_shared_bytes,
          limits.memory_bytes};
}

cuda::Engine make_engine(const py::sequence& objects, const Limits& limits) {
  const std::vector<Program> programs = to_programs(objects);
  const auto& [processors, block_shared, processor_shared, memory] = limits;
  require(programs.size() < cuda::kMaxBranches, "a network has at most 15 widths");
  require(processors > 0, "a device has at least one processor");
  py::gil_scoped_release released;
  return {programs, {processors, block_shared, processor_shared, memory}};
}

void prepare(int device) {
  cuda::select_device(device);
  // Always the device's own limit: the setting is shared by every engine on it.
  cuda::prepare_rolling(cuda::device_limits(device).block_shared_bytes);
}

py::dict describe(const cuda::Engine& engine, int branch) {
  require(branch > 0 && branch < engine.branch_count(), "no such learned branch");
  using namespace py::literals;
  const auto& plan = engine.rolling_plan(branch);
  const cuda::RollingBlocks& blocks = engine.rolling_blocks();
  if (!plan) return py::dict("kernels"_a = "layers");
  return py::dict("kernels"_a = "rolling", "strip"_a = plan->chain.strip,
                  "band"_a = plan->chain.band, "blocks"_a = blocks.count, "warps"_a = blocks.warps,
                  "shared_bytes"_a = plan->shared_bytes);
}

// The height and width of the windows of each section. A branch that is rolled has none.
std::vector<std::pair<int, int>> window_sizes(const cuda::Engine& engine, int branch, int height,
                                              int width, int64_t scratch_limit) {
  require(branch >= 0 && branch < engine.branch_count() && height > 0 && width > 0,
          "no such branch or size");
  std::vector<std::pair<int, int>> sizes;
  if (const auto& plan = engine.layered_plan(branch)) {
    for (const cuda::Rect& size :
         plan->window_sizes({nullptr, branch, 0, height, width}, scratch_limit)) {
      sizes.emplace_back(size.height(), size.width());
    }
  }
  return sizes;
}

cuda::BranchGrid to_grid(const cuda::Engine& engine, const ImageView& source, int patch,
                         uintptr_t branches, const std::set<int>& used) {
  require_patch(patch);
  require(!used.empty() && *used.begin() >= 0 && *used.rbegin() < engine.branch_count(),
          "no such branch");
  require(branches != 0 || used.size() == 1, "several branches need a grid");
  return {pointer<const uint8_t>(branches), *used.begin(), patch, source.height, source.width};
}

int64_t scratch_bytes(const cuda::Engine& engine, const NativeImage& source, int patch,
                      uintptr_t branches, const std::set<int>& used, int64_t limit) {
  return engine.scratch_bytes(to_grid(engine, to_view(source), patch, branches, used),
                              {used.begin(), used.end()}, limit);
}

void upscale(const cuda::Engine& engine, const NativeImage& source, const NativeImage& target,
             int patch, uintptr_t branches, const std::set<int>& used, int64_t scratch_limit,
             uintptr_t constants, uintptr_t scratch, uintptr_t work_counter, uintptr_t peak,
             uintptr_t overflow_flag, int device, uintptr_t stream) {
  const ImageView from = to_view(source), to = to_view(target);
  require_enlargement(from, to, engine.scale());
  require(constants % 16 == 0 && scratch % 16 == 0, "device memory must be aligned to 16 bytes");
  const cuda::BranchGrid grid = to_grid(engine, from, patch, branches, used);
  cuda::select_device(device);
  const cuda::LaunchContext context{pointer<const char>(constants),
                                    pointer<unsigned long long>(work_counter),
                                    pointer<uint32_t>(peak), pointer<void>(stream)};
  engine.upscale(from, to, grid, {used.begin(), used.end()},
                 {pointer<char>(scratch), scratch_limit}, context);
  if (overflow_flag && *used.rbegin() > 0)
    cuda::flag_overflow(pointer<uint8_t>(overflow_flag), context);
}

void score(const NativeImage& image, int patch, int op, uintptr_t scores, int device,
           uintptr_t stream) {
  require_patch(patch);
  cuda::select_device(device);
  cuda::score_patches(to_view(image), patch, to_operator(op), {}, pointer<int32_t>(scores), nullptr,
                      pointer<void>(stream));
}

void route(const NativeImage& image, int patch, int op, const std::array<int, 3>& bins,
           const std::vector<uint8_t>& branch_of_bin, uintptr_t branches, int device,
           uintptr_t stream) {
  require_patch(patch);
  cuda::BranchTable table{{bins[0], bins[1], bins[2]}, {}};
  require(bins[0] >= 0 && bins[0] < bins[1] && bins[2] >= 1 && bins[2] <= kMaxBins,
          "the bins must rise, and number 1 to 256");
  require(branch_of_bin.size() == size_t(bins[2]), "each bin needs a branch");
  std::copy(branch_of_bin.begin(), branch_of_bin.end(), table.branch_of_bin);
  cuda::select_device(device);
  cuda::score_patches(to_view(image), patch, to_operator(op), table, nullptr,
                      pointer<uint8_t>(branches), pointer<void>(stream));
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  const py::call_guard<py::gil_scoped_release> released;
  module.attr("ARCHITECTURES") = ARMCUDA_ARCHITECTURES;
  module.def("device_names", cuda::device_names, released);
  module.def("limits", limits_of, released);
  module.def("prepare", prepare, released);
  module.def("score", score, released);
  module.def("route", route, released);
  py::class_<cuda::Engine>(module, "Engine")
      .def(py::init(&make_engine))
      .def("constants",
           [](const cuda::Engine& engine) {
             const std::vector<char>& bytes = engine.constants();
             return Array<uint8_t>(bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
           })
      .def("describe", describe)
      .def("window_sizes", window_sizes)
      .def("scratch_bytes", scratch_bytes)
      .def("upscale", upscale, released);
}

}  // namespace armcuda::bindings
