// Runs the int8 executor and the resampler in a build that Python cannot load: another
// architecture, or sanitizers. Reads jobs as lists of int32 on stdin, and writes each result to
// stdout.
#include <cstdio>
#include <cstdlib>
#include <cstring>

// As one unit, which compiles in a third of the time.
#include "cpu/int8/engine.cpp"
#include "cpu/int8/packing.cpp"
#include "cpu/int8/simd/kernels.cpp"
#include "cpu/job.cpp"
#include "cpu/memory.cpp"
#include "cpu/region.cpp"
#include "cpu/resample.cpp"
#include "cpu/result_writer.cpp"
#include "cpu/simd/resample.h"
#include "cpu/simd/write_pixels.h"

using namespace armcuda;

void finish(std::unique_ptr<cpu::Work> work) {
  for (cpu::Job job(std::move(work), 2); !job.advance({});) std::this_thread::yield();
}

template <typename T = int32_t>
std::vector<T> read_list() {
  int32_t bytes;
  if (std::fread(&bytes, sizeof bytes, 1, stdin) != 1) std::exit(0);
  std::vector<T> values(bytes / sizeof(T));
  if (std::fread(values.data(), sizeof(T), values.size(), stdin) != values.size()) std::abort();
  return values;
}

struct Samples {
  std::vector<int32_t> shape = read_list();  // height, width, channels, bytes in a sample
  std::vector<char> samples = read_list<char>();

  ImageView view() {
    const int size = shape[3], pixel = shape[2] * size;
    const SampleType type = size == 1 ? SampleType::kUint8 : SampleType::kUint16;
    return {samples.data(), type, shape[0], shape[1], shape[2], shape[1] * pixel, pixel, size};
  }
  void write() const { std::fwrite(samples.data(), 1, samples.size(), stdout); }
};

int main() {
  cpu::Kernels kernels{{}, {}, "tested", false, &cpu::int8::tested::kKernels};
  kernels.lanes = cpu::tested::kLanes;
  kernels.stretch_row = cpu::tested::stretch_row;
  kernels.write_row = cpu::tested::write_row;
  kernels.load_terms = cpu::tested::load_terms;
  kernels.filter_across = cpu::tested::filter_across;
  kernels.filter_down = cpu::tested::filter_down;
  for (;;) {
    const auto head = read_list();  // scale, patch, networks, layers
    std::vector<cpu::int8::IntegerNetwork> networks(head[2]);
    for (cpu::int8::IntegerNetwork& network : networks) {
      for (int index = 0; index < head[3]; ++index) {
        const auto shape = read_list();
        network.push_back({shape[1], shape[0], read_list(), read_list(), read_list(), read_list(),
                           read_list(), read_list(), read_list(), read_list()});
      }
    }
    Samples source, enlarged, picture, resized;
    const auto branches = read_list<uint8_t>();
    const cpu::int8::Int8Engine engine(networks, head[0], kernels);
    finish(engine.upscale(source.view(), enlarged.view(), head[1], branches.data()));
    enlarged.write();

    const auto rows = read_list(), columns = read_list();
    const auto down = read_list<float>(), across = read_list<float>();
    cpu::Resampling resampling = {};
    resampling.terms[resampling.term_count++] = {picture.view(), 1};
    resampling.rows = {rows.data(), down.data(), int(down.size() / rows.size())};
    resampling.columns = {columns.data(), across.data(), int(across.size() / columns.size())};
    resampling.target = resized.view();
    resampling.white = cpu::full_scale(resampling.target.type);
    finish(cpu::resample(kernels, {resampling}));
    resized.write();
  }
}
