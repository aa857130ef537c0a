#include "cuda/device.h"
#include "cuda/launch.h"

namespace armcuda::cuda {

void select_device(int index) { check(cudaSetDevice(index)); }

DeviceLimits device_limits(int index) {
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, index));
  return {device.multiProcessorCount, int(device.sharedMemPerBlockOptin),
          int(device.sharedMemPerMultiprocessor), int64_t(device.totalGlobalMem)};
}

std::vector<std::string> device_names() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || status == cudaErrorNoDevice) {
    cudaGetLastError();
    return {};
  }
  check(status);
  std::vector<std::string> names;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, index));
    const int architecture = 10 * device.major + device.minor;
    names.push_back(std::string(device.name) + " (sm_" + std::to_string(architecture) + ")");
  }
  return names;
}

}  // namespace armcuda::cuda
