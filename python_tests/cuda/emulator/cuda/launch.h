// Stands in for `csrc/cuda/launch.h`. A launch has finished when it returns.
#pragma once

#include <type_traits>

#include "cuda/types.h"
#include "emulator/builtins.h"

namespace armcuda::cuda {

template <typename... Parameters>
void allow_shared_memory(void (*kernel)(Parameters...), int bytes) {
  emulator::allow_shared_memory(reinterpret_cast<const void*>(kernel), bytes);
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), dim3 blocks, int threads, int shared_bytes, Stream,
            const Arguments&... arguments) {
  static_assert(((sizeof(Parameters) + 7) + ...) <= 4096, "a kernel takes 4 kB of parameters");
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  emulator::launch(reinterpret_cast<const void*>(kernel), blocks, threads, shared_bytes,
                   [&] { kernel(arguments...); });
}

}  // namespace armcuda::cuda
