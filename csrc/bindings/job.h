// Jobs as Python sees them. `armcuda.native.finish` runs them.
#pragma once

#include <string>

#include "bindings/arguments.h"
#include "cpu/dispatch.h"
#include "cpu/job.h"

namespace armcuda::bindings {

// Images are only addresses, so their owner must keep them until the job is done or cancelled.
struct PythonJob {
  py::object result;  // which the work fills in
  py::object inputs;  // the arrays that the work reads
  cpu::Job job;       // last, so that it stops before these go
};

using NewJob = std::unique_ptr<PythonJob>;

inline NewJob new_job(std::unique_ptr<cpu::Work> work, int threads, py::object result = py::none(),
                      py::object inputs = py::none()) {
  require(threads > 0, "a job needs a thread");
  return NewJob(new PythonJob{std::move(result), std::move(inputs), {std::move(work), threads}});
}

inline const cpu::Kernels& kernels_named(const std::string& instruction_set) {
  for (const cpu::Kernels& kernels : cpu::usable_kernels()) {
    if (instruction_set == kernels.name) return kernels;
  }
  throw std::invalid_argument("this processor does not run " + instruction_set);
}

template <typename Engine>
void require_plan(const Engine& engine, const ImageView& source, const ImageView& target, int patch,
                  const Array<uint8_t>& branches) {
  require_enlargement(source, target, engine.scale());
  to_grid(source.height, source.width, patch, branches);
  require_branches(branches, engine.branch_count());
}

inline void bind_job(py::module_& module) {
  py::class_<PythonJob>(module, "Job", py::module_local())
      .def("start", [](PythonJob& self) { self.job.start(); })
      .def("advance",
           [](PythonJob& self, int milliseconds) {
             py::gil_scoped_release release;
             return self.job.is_done() || self.job.advance(std::chrono::milliseconds(milliseconds));
           })
      .def("share_done", [](PythonJob& self) { return self.job.share_done(); })
      .def("result",
           [](PythonJob& self) {
             require(self.job.is_done(), "this job is not done");
             return self.result;
           })
      .def("__enter__", [](PythonJob&) {})
      .def("__exit__", [](PythonJob& self, const py::args&) {
        if (self.job.is_done()) return;
        py::gil_scoped_release release;
        self.job.cancel();
      });
}

}  // namespace armcuda::bindings
