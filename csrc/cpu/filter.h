// Takes planes to any size, siting and depth, and mixes them.
#pragma once

#include <functional>
#include <vector>

#include "cpu/dispatch.h"

namespace armcuda::cpu {

// The filters share one turn of the threads, so none may read what another writes. The calling
// thread runs `meanwhile` before it joins the others.
void run_filters(const std::vector<Filter>& filters, const Kernels& kernels, int threads,
                 const std::function<void()>& meanwhile);

}  // namespace armcuda::cpu
