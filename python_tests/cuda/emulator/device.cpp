// Stands in for `csrc/cuda/device.cu`: three of an H100's processors.
#include "cuda/device.h"

namespace armcuda::cuda {

void select_device(int) {}

DeviceLimits device_limits(int) { return {3, 227 * 1024, 228 * 1024, int64_t(80) << 30}; }

std::vector<std::string> device_names() { return {"emulator"}; }

}  // namespace armcuda::cuda
