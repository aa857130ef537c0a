// Runs the float executor with one build of the kernels, for builds that Python cannot load here:
// another architecture, or sanitizers. Reads a job as floats on stdin, and writes the result to
// stdout.
#include <cstdio>
#include <cstdlib>

// As one unit, which compiles in a third of the time.
#include "cpu/float/engine.cpp"
#include "cpu/float/layer_packing.cpp"
#include "cpu/float/packing.cpp"
#include "cpu/float/pipeline.cpp"
#include "cpu/float/row_store.cpp"
#include "cpu/float/schedule.cpp"
#include "cpu/float/shared_points.cpp"
#include "cpu/float/simd/kernels.cpp"
#include "cpu/float/task_runner.cpp"
#include "cpu/float/weight_rounding.cpp"
#include "cpu/job.cpp"
#include "cpu/memory.cpp"
#include "cpu/pixels.cpp"
#include "cpu/region.cpp"
#include "cpu/result_writer.cpp"
#include "cpu/simd/score.h"
#include "cpu/simd/write_pixels.h"

using namespace armcuda;

const cpu::Kernels& cpu::kernels_for_width(const Kernels& best, int) { return best; }

// In the shortest turns, so that the caller leaves and comes back as often as it can.
void finish(std::unique_ptr<cpu::Work> work) {
  for (cpu::Job job(std::move(work), 3); !job.advance({});) std::this_thread::yield();
}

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
  cpu::Kernels kernels{{}, cpu::tested::kFloats, "tested", true, nullptr};
  kernels.stretch_row = cpu::tested::stretch_row;
  kernels.write_row = cpu::tested::write_row;
  kernels.score_patch = cpu::tested::score_patch;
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
      cpu::FloatEngine engine(kernels);
      finish(engine.pack(programs, integers));
      if (!integers) {
        std::vector<int32_t> scores(branches.size());
        finish(cpu::edge_scores(kernels, image, patch, EdgeOperator::kLaplacian, scores.data()));
        std::fwrite(scores.data(), sizeof scores[0], scores.size(), stdout);
      }
      std::vector<uint8_t> target(source.size() * scale * scale), unstable(branches.size());
      finish(engine.upscale(image, view_of(target, height * scale, width * scale), patch,
                            branches.data(), unstable.data()));
      std::fwrite(target.data(), 1, target.size(), stdout);
    }
  }
}
