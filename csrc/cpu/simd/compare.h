// The sums behind PSNR and SSIM, in one pass over two pictures.
#pragma once

#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// A Gaussian with a sigma of 1.5, from its edge to its middle.
constexpr float kSsimTaps[kSsimWindow / 2 + 1] = {0.00102838008f, 0.00759875814f, 0.0360007721f,
                                                  0.109360690f,   0.213005538f,   0.266011725f};

template <typename Read>
ARMCUDA_INLINE Floats ssim_blur(Read read) {
  Floats sum = kSsimTaps[kSsimWindow / 2] * read(kSsimWindow / 2);
  ARMCUDA_UNROLL for (int tap = 0; tap < kSsimWindow / 2; ++tap) {
    sum += kSsimTaps[tap] * (read(tap) + read(kSsimWindow - 1 - tap));
  }
  return sum;
}

// The sum of the lanes that lie before `count`, of a row that is made a vector at a time.
template <typename Make>
ARMCUDA_INLINE double sum_of_row(int count, Make make) {
  Floats sums = {};
  int x = 0;
  for (; x + kLanes <= count; x += kLanes) sums += make(x);
  double total = 0;
  if (x < count) {
    const Floats last = make(x);
    for (int lane = 0; lane < count - x; ++lane) total += last[lane];
  }
  for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
  return total;
}

// SSIM is taken from the sum and the difference of the two lumas. Floats then suffice, because the
// large rounding errors of the sum's variance cancel between numerator and denominator.
inline Differences compare_tile(const ImageView& first, const ImageView& second, Span rows,
                                Span columns) {
  enum { kSum, kDifference, kSumSquared, kDifferenceSquared, kMoments };
  constexpr int kReach = kSsimWindow - 1, kLongest = kComparedColumns + kReach + kMaxLanes;
  constexpr float kLuma[3] = {65.481f, 128.553f, 24.966f};  // MATLAB's, above a black of 16
  constexpr float kMiddle = 219, kBrightnessFloor = 2 * 2.55f * 2.55f;
  constexpr float kStructureFloor = 2 * 7.65f * 7.65f;
  const int width = columns.end - columns.begin;
  const int windows = least(columns.end, first.width - kReach) - columns.begin;
  const int read = round_up(round_up(width, kLanes) + kReach, kLanes);
  float lines[2][3][kLongest], moments[kMoments][kLongest];
  float across[kSsimWindow][kMoments][kComparedColumns];
  Differences found = {};
  for (int y = rows.begin; y < least(rows.end + kReach, first.height); ++y) {
    for (int channel = 0; channel < 3; ++channel) {
      load_line(first, y, channel, {columns.begin, columns.begin + read}, lines[0][channel]);
      load_line(second, y, channel, {columns.begin, columns.begin + read}, lines[1][channel]);
    }
    for (int x = 0; x < read; x += kLanes) {
      Floats sum = splat(-kMiddle), difference = {};
      ARMCUDA_UNROLL for (int channel = 0; channel < 3; ++channel) {
        const Floats one = load(lines[0][channel] + x), other = load(lines[1][channel] + x);
        sum += kLuma[channel] * (one + other), difference += kLuma[channel] * (one - other);
      }
      store(moments[kSum] + x, sum), store(moments[kSumSquared] + x, sum * sum);
      store(moments[kDifference] + x, difference);
      store(moments[kDifferenceSquared] + x, difference * difference);
    }
    if (y < rows.end) {
      const auto* one = reinterpret_cast<const uint8_t*>(first.at(y, columns.begin, 0));
      const auto* other = reinterpret_cast<const uint8_t*>(second.at(y, columns.begin, 0));
      int squares = 0;
      for (int x = 0; x < 3 * width; ++x) squares += (one[x] - other[x]) * (one[x] - other[x]);
      found.squared_error += squares;
      found.squared_luma_error +=
          sum_of_row(width, [&](int x) { return load(moments[kDifferenceSquared] + x); });
    }
    for (int moment = 0; moment < kMoments; ++moment) {
      for (int x = 0; x < windows; x += kLanes) {
        store(across[y % kSsimWindow][moment] + x,
              ssim_blur([&](int tap) { return load(moments[moment] + x + tap); }));
      }
    }
    if (y < rows.begin + kReach) continue;
    found.ssim += sum_of_row(windows, [&](int x) {
      Floats means[kMoments];
      ARMCUDA_UNROLL for (int moment = 0; moment < kMoments; ++moment) {
        means[moment] = ssim_blur(
            [&](int tap) { return load(across[(y + 1 + tap) % kSsimWindow][moment] + x); });
      }
      const Floats level = means[kSum] + (kMiddle + 2 * 16);
      const Floats bright = level * level + kBrightnessFloor;
      const Floats shift = means[kDifference] * means[kDifference];
      const Floats shared = means[kSumSquared] - means[kSum] * means[kSum] + kStructureFloor;
      const Floats apart = means[kDifferenceSquared] - shift;
      return (bright - shift) * (shared - apart) / ((bright + shift) * (shared + apart));
    });
  }
  return found;
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
