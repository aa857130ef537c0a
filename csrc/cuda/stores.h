// Writing the user's pixels on the device. A warp takes 32 neighbouring pixels of the source, and
// writes one row of their enlargement at a time.
#pragma once

#include <type_traits>

#include "cuda/samples.h"

namespace armcuda::cuda {

// Where a warp writes: lane `l` has source pixel `left + l`, and takes part if its bit is set.
struct WarpRun {
  int y, left;
  uint32_t lanes;

  __device__ __forceinline__ bool has(int lane) const { return lanes >> lane & 1; }
};

template <int kBytes>
struct alignas(kBytes) Vector {
  using Word = std::conditional_t<kBytes == 2, uint16_t, uint32_t>;
  static constexpr int kWords = kBytes / sizeof(Word);
  Word words[kWords];
};

// Each lane has three vectors that follow one another in memory. The lanes trade them so that lane
// `l` stores vectors `l`, `l + 32` and `l + 64` of the row, which makes every store contiguous.
template <int kBytes>
__device__ __forceinline__ void store_interleaved(const Vector<kBytes> (&own)[3], char* row,
                                                  const WarpRun& run) {
  using Word = typename Vector<kBytes>::Word;
  const int lane = threadIdx.x % kWarpSize;
  // Those three leave different remainders by 3, so one comes from each of `own[0]` to `own[2]`.
  Vector<kBytes> traded[3];
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const int owner = (lane + kWarpSize * ((2 * i + lane) % 3)) / 3;
#pragma unroll
    for (int word = 0; word < Vector<kBytes>::kWords; ++word) {
      traded[i].words[word] = Word(__shfl_sync(~0u, uint32_t(own[i].words[word]), owner));
    }
  }
#pragma unroll
  for (int k = 0; k < 3; ++k) {
    const int index = lane + kWarpSize * k, i = index % 3;
    Vector<kBytes> chosen;
#pragma unroll
    for (int word = 0; word < Vector<kBytes>::kWords; ++word) {
      const Word first = traded[0].words[word], second = traded[1].words[word];
      const Word third = traded[2].words[word];
      chosen.words[word] = i == 0 ? first : i == 1 ? second : third;
    }
    if (run.has(index / 3)) reinterpret_cast<Vector<kBytes>*>(row)[index] = chosen;
  }
}

template <typename Sample, int kScale>
__device__ __forceinline__ void store_bits(const Images& images, const WarpRun& run, int y,
                                           const uint32_t (&bits)[3][kScale]) {
  const ImageView& target = images.target;
  const int lane = threadIdx.x % kWarpSize, x = (run.left + lane) * kScale;
  if constexpr (stores_vectors(kScale)) {
    constexpr int kSize = sizeof(Sample);
    using Packed = Vector<kScale * kSize>;
    const auto pack = [](Packed(&vectors)[3], auto sample_at) {
#pragma unroll
      for (int i = 0; i < 3 * kScale; ++i) {
        const int byte = i % kScale * kSize;
        vectors[i / kScale].words[byte / 4] |= sample_at(i) << byte % 4 * 8;
      }
    };
    Packed vectors[3] = {};
    if (images.pattern == StorePattern::kInterleaved) {
      const bool reversed = target.channel_stride < 0;
      pack(vectors, [&](int i) {
        const uint32_t forwards = bits[i % 3][i / 3], backwards = bits[2 - i % 3][i / 3];
        return reversed ? backwards : forwards;
      });
      return store_interleaved(vectors, target.at(y, run.left * kScale, reversed ? 2 : 0), run);
    }
    if (images.pattern == StorePattern::kPlanar) {
      pack(vectors, [&](int i) { return bits[i / kScale][i % kScale]; });
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        if (c < target.channels && run.has(lane)) {
          *reinterpret_cast<Packed*>(target.at(y, x, c)) = vectors[c];
        }
      }
      return;
    }
  }
  if (!run.has(lane)) return;
#pragma unroll
  for (int i = 0; i < 3 * kScale; ++i) {
    const int c = i / kScale, phase = i % kScale;
    if (c >= target.channels) break;
    char* const sample = target.at(y, x + phase, c);
    if constexpr (std::is_same_v<Sample, float>) {
      if (target.type == SampleType::kFloat64) {
        *reinterpret_cast<double*>(sample) = bits_as<float>(bits[c][phase]);
        continue;
      }
    }
    using Bits = std::conditional_t<std::is_same_v<Sample, float>, uint32_t, Sample>;
    *reinterpret_cast<Bits*>(sample) = Bits(bits[c][phase]);
  }
}

template <typename Bits, int kScale>
__device__ __forceinline__ void encode_samples(SampleType type, const float (&values)[3][kScale],
                                               uint32_t (&bits)[3][kScale]) {
#pragma unroll
  for (int i = 0; i < 3 * kScale; ++i) {
    Bits sample;
    store_sample(reinterpret_cast<char*>(&sample), type, values[i / kScale][i % kScale]);
    if constexpr (std::is_same_v<Bits, float>) {
      bits[i / kScale][i % kScale] = bits_as<uint32_t>(sample);
    } else {
      bits[i / kScale][i % kScale] = sample;
    }
  }
}

__device__ __forceinline__ float luma(float red, float green, float blue) {
  return kLumaRed * red + kLumaGreen * green + kLumaBlue * blue;
}

// Every lane of the warp must call this.
template <int kScale>
__device__ __forceinline__ void store_row(const Images& images, const WarpRun& run, int y,
                                          float (&values)[3][kScale]) {
  if (images.target.channels == 1) {
#pragma unroll
    for (int x = 0; x < kScale; ++x) {
      values[0][x] = luma(values[0][x], values[1][x], values[2][x]);
    }
  }
  const SampleType type = images.target.type;
  uint32_t bits[3][kScale];
  if (type == SampleType::kUint8) {
    encode_samples<uint8_t>(SampleType::kUint8, values, bits);
    store_bits<uint8_t>(images, run, y, bits);
  } else if (sample_size(type) == 2) {
    if (type == SampleType::kUint16) {
      encode_samples<uint16_t>(SampleType::kUint16, values, bits);
    } else if (type == SampleType::kFloat16) {
      encode_samples<uint16_t>(SampleType::kFloat16, values, bits);
    } else {
      encode_samples<uint16_t>(SampleType::kBfloat16, values, bits);
    }
    store_bits<uint16_t>(images, run, y, bits);
  } else {
    encode_samples<float>(SampleType::kFloat32, values, bits);
    store_bits<float>(images, run, y, bits);
  }
}

// Writes the whole enlargement of a run. `around` is the first of the 5x5 cached colours about this
// lane's pixel, and `add_learned(phase, values)` adds the network's part of one row.
template <int kScale, typename AddLearned>
__device__ __forceinline__ void finish_run(const Images& images, const Skip& skip,
                                           const WarpRun& run, const Colour* around, int pitch,
                                           AddLearned add_learned) {
  float widened[kInterpolationTaps][3][kScale] = {};
  if (skip.interpolates()) {
#pragma unroll
    for (int i = 0; i < kInterpolationTaps * kInterpolationTaps; ++i) {
      const int row = i / kInterpolationTaps, tap = i % kInterpolationTaps;
      const Colour colour = around[row * pitch + tap];
#pragma unroll
      for (int x = 0; x < kScale; ++x) {
        if (interpolation_weight(Interpolation::kBicubic, kScale, x, tap) == 0) continue;
#pragma unroll
        for (int c = 0; c < 3; ++c) widened[row][c][x] += skip.taps[x][tap] * colour.rgb[c];
      }
    }
  }
#pragma unroll 1
  for (int phase = 0; phase < kScale; ++phase) {
    float values[3][kScale];
#pragma unroll
    for (int i = 0; i < 3 * kScale; ++i) {
      float value = 0;
#pragma unroll
      for (int tap = 0; tap < kInterpolationTaps; ++tap) {
        value += skip.taps[phase][tap] * widened[tap][i / kScale][i % kScale];
      }
      values[i / kScale][i % kScale] = skip.level + skip.weight * value;
    }
    add_learned(phase, values);
    store_row(images, run, run.y * kScale + phase, values);
  }
}

}  // namespace armcuda::cuda
