// Runs the int8 engine and the filter in a build that Python cannot load: another architecture, or
// sanitizers. Reads jobs as lists of int32 on stdin, and writes each result to stdout.
#include <cstdio>
#include <cstdlib>
#include <cstring>

// As one unit, which compiles in a third of the time.
#include "cpu/memory.cpp"
#include "cpu/region.cpp"
#include "cpu/threads.cpp"
#include "cpu/int8/engine.cpp"
#include "cpu/filter.cpp"
#include "cpu/int8/packing.cpp"
#include "cpu/int8/simd/kernels.cpp"

using namespace armcuda;

template <typename T = int32_t>
std::vector<T> read_list() {
  int32_t bytes;
  if (std::fread(&bytes, sizeof bytes, 1, stdin) != 1) std::exit(0);
  std::vector<T> values(bytes / sizeof(T));
  if (std::fread(values.data(), sizeof(T), values.size(), stdin) != values.size()) std::abort();
  return values;
}

struct Plane {
  std::vector<int32_t> shape = read_list();  // height, width, bytes in a sample
  std::vector<char> samples = read_list<char>();

  ImageView view() {
    const SampleType type = shape[2] == 1 ? SampleType::kUint8 : SampleType::kUint16;
    return {samples.data(), type, shape[0], shape[1], 1, shape[1] * shape[2], shape[2], 0};
  }
  void write() const { std::fwrite(samples.data(), 1, samples.size(), stdout); }
};

int main() {
  const planes::Kernels& kernels = planes::ARMCUDA_INSTRUCTION_SET::kKernels;
  for (;;) {
    const auto head = read_list();  // scale, patch, networks, layers
    std::vector<planes::IntegerNetwork> networks(head[2]);
    for (planes::IntegerNetwork& network : networks) {
      for (int index = 0; index < head[3]; ++index) {
        const auto shape = read_list();
        network.push_back(
            {shape[1], shape[0], read_list(), read_list(), read_list(), read_list(), read_list()});
      }
    }
    Plane source, enlarged, filtered;
    const auto branches = read_list<uint8_t>();
    planes::Engine(networks, head[0], kernels)
        .upscale(source.view(), enlarged.view(), head[1], branches.data(), 2);
    enlarged.write();

    const auto rows = read_list(), columns = read_list();
    const auto down = read_list<float>(), across = read_list<float>();
    const planes::Filter filter{
        {{source.view(), 1}},
        1,
        0,
        {rows.data(), down.data(), int(down.size() / rows.size())},
        {columns.data(), across.data(), int(across.size() / columns.size())},
        false,
        filtered.view(),
        8 * filtered.shape[2],
        0,
        false};
    planes::run_filters({filter}, kernels, 2, nullptr);
    filtered.write();
  }
}
