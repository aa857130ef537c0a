#include "emulator/instructions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/image.h"
#include "emulator/fragments.h"

namespace armcuda::emulator {
namespace {

constexpr int kLanes = 32, kRowBytes = 16, kRowsInAllBanks = 8;

bool misplaces_fragments;

// A table, as this conversion is most of the emulator's work.
const std::vector<float> kHalves = [] {
  std::vector<float> halves(1 << 16);
  for (size_t bits = 0; bits < halves.size(); ++bits) halves[bits] = half_to_float(uint16_t(bits));
  return halves;
}();

float half_at(const uint32_t* pairs, int index) {
  return kHalves[uint16_t(pairs[index / 2] >> 16 * (index % 2))];
}

// A matrix takes as many passes over shared memory as it has different rows in the same banks.
int wavefronts(const Operands* rows) {
  int in_banks[kRowsInAllBanks] = {};
  for (int row = 0; row < 8; ++row) {
    const auto same = [&](const Operands& other) { return other.address == rows[row].address; };
    in_banks[uintptr_t(rows[row].address) / kRowBytes % kRowsInAllBanks] +=
        std::none_of(rows, rows + row, same);
  }
  return *std::max_element(in_banks, in_banks + kRowsInAllBanks);
}

}  // namespace

void load_matrices(Operands* lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    require_shared(lanes[lane].address, kRowBytes, "ldmatrix");
  }
  for (int matrix = 0; matrix < 4; ++matrix) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [row, column] = element_loaded(lane, 2 * matrix);
      lanes[lane].a[matrix] = static_cast<const uint32_t*>(lanes[row].address)[column / 2];
    }
    ++counters.matrix_loads;
    counters.load_wavefronts += wavefronts(lanes + 8 * matrix);
  }
}

void multiply_add(Operands* lanes) {
  using Row = float __attribute__((vector_size(8 * sizeof(float))));
  float a[16][16];
  Row b[16], c[16] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 8
    for (int index = 0; index < 8; ++index) {
      const auto [row, column] = element_of_a(lane, index);
      a[row][column] = half_at(lanes[lane].a, index);
    }
#pragma GCC unroll 4
    for (int index = 0; index < 4; ++index) {
      const auto [row, column] = element_of_b(lane, index);
      b[row ^ 8 * misplaces_fragments][column] = half_at(lanes[lane].b, index);
    }
  }
  for (int row = 0; row < 16; ++row) {
    Row sum = {};
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) sum += a[row][k] * b[k];
    c[row] = sum;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 4
    for (int index = 0; index < 4; ++index) {
      const auto [row, column] = element_of_c(lane, index);
      lanes[lane].c[index] += c[row][column];
    }
  }
  ++counters.multiplies;
}

void shuffle(Operands* lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes[lane].a[1] = lanes[lanes[lane].b[0] % kLanes].a[0];
  }
}

void ballot(Operands* lanes) {
  uint32_t votes = 0;
  for (int lane = 0; lane < kLanes; ++lane) votes |= uint32_t(lanes[lane].a[0] != 0) << lane;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane].a[1] = votes;
}

uint16_t float_to_half(float value) {
  constexpr float kRoundsToInfinity = 65520;
  if (std::isnan(value)) return 0x7fff;
  const float size = std::fabs(value);
  return (size >= kRoundsToInfinity ? 0x7c00 : unit_to_half(size)) | std::signbit(value) << 15;
}

}  // namespace armcuda::emulator

void emulator_misplace_fragments(bool misplaced) {
  armcuda::emulator::misplaces_fragments = misplaced;
}
