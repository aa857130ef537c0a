// Runs the engine with one build of the kernels, for builds that Python cannot load here: another
// architecture, or sanitizers. Reads a job as floats on stdin, and writes the result to stdout.
#include <cstdio>
#include <cstdlib>

#include "cpu/dispatch.h"
#include "cpu/float/engine.h"

using namespace armcuda;

namespace armcuda::cpu {
namespace ARMCUDA_INSTRUCTION_SET {
extern const Kernels kKernels;
}
const Kernels& kernels_for_width(const Kernels& best, int) { return best; }
}  // namespace armcuda::cpu

template <typename T>
std::vector<T> read_list() {
  float count;
  if (std::fread(&count, sizeof count, 1, stdin) != 1) std::exit(0);
  std::vector<float> values(count);
  if (std::fread(values.data(), sizeof count, values.size(), stdin) != values.size()) std::abort();
  return {values.begin(), values.end()};
}

Program read_program() {
  const auto head = read_list<int>();
  const auto numbers = read_list<float>();
  Program program{head[0],
                  head[1],
                  Border(head[2]),
                  {numbers[0], numbers[1], numbers[2]},
                  Interpolation(head[3]),
                  numbers[3],
                  {}};
  for (int index = 0; index < head[4]; ++index) {
    const auto n = read_list<int>();
    const auto f = read_list<float>();
    std::vector<Addend> addends;
    for (size_t at = 2; at < f.size(); at += 2) addends.push_back({int(f[at]), f[at + 1]});
    program.instructions.push_back({read_list<int>(), addends, n[0], n[1] != 0, n[2], n[3], n[4],
                                    n[5], n[6], n[7], n[8], Border(n[9]), Activation(n[10]), f[0],
                                    f[1], read_list<float>(), read_list<float>(),
                                    read_list<float>(), read_list<float>()});
  }
  return program;
}

ImageView view_of(std::vector<uint8_t>& bytes, int height, int width) {
  return {
      reinterpret_cast<char*>(bytes.data()), SampleType::kUint8, height, width, 3, 3 * width, 3, 1};
}

int main() {
  for (;;) {
    const auto head = read_list<int>();
    const int height = head[0], width = head[1], patch = head[2];
    std::vector<Program> programs;
    for (int index = 0; index < head[3]; ++index) programs.push_back(read_program());
    const int scale = programs[0].scale;
    auto source = read_list<uint8_t>();
    const auto branches = read_list<uint8_t>();
    const ImageView image = view_of(source, height, width);
    for (const bool integers : {false, true}) {
      const cpu::Engine engine(programs, cpu::ARMCUDA_INSTRUCTION_SET::kKernels, integers);
      if (!integers) {
        std::vector<int32_t> scores(branches.size());
        engine.edge_scores(image, patch, EdgeOperator::kLaplacian, 2, scores.data());
        std::fwrite(scores.data(), sizeof scores[0], scores.size(), stdout);
      }
      std::vector<uint8_t> target(source.size() * scale * scale), unstable(branches.size());
      engine.upscale(image, view_of(target, height * scale, width * scale), patch, branches.data(),
                     3, unstable.data());
      std::fwrite(target.data(), 1, target.size(), stdout);
    }
  }
}
