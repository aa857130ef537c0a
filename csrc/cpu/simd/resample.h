// A separable filter in floats. Across a row each result has its own weights, so a vector's worth
// of rows is transposed, after which one weight serves a whole vector. Channels stay interleaved.
#pragma once

#include "cpu/pixel_kernels.h"
#include "cpu/rows.h"
#include "cpu/simd/samples.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// The weight of a clear pixel. Rounding drops it beside any visible pixel, and where all are clear
// it leaves the plain mean of their colour. These two have twins in `images/lanczos.py`.
constexpr float kClearWeight = 1e-20f;
constexpr float kNearlyOpaque = 1 - 2e-6f;

constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();

// Calls `run` with a value of the samples' type and the bytes between them, if whole vectors of
// them can be moved. Returns whether it did.
template <typename Run>
ARMCUDA_INLINE bool with_vector_samples(const ImageView& image, Run run) {
  if (image.channels > 1 && !is_packed(image)) return false;
  const int64_t stride = image.channels > 1 ? image.channel_stride : image.pixel_stride;
  if (image.type == SampleType::kUint8) return run(uint8_t(), stride), true;
  if (image.type == SampleType::kUint16) return run(uint16_t(), stride), true;
  if (image.type == SampleType::kFloat32) return run(float(), stride), true;
  return false;
}

template <typename Sample>
ARMCUDA_INLINE Floats read_floats(const char* from, int64_t stride, int count, int shift = 0) {
  if constexpr (std::is_same_v<Sample, float>) {
    return Floats(read_samples<int32_t>(from, stride, count));
  } else {
    return __builtin_convertvector(read_samples<Sample>(from, stride, count) >> shift, Floats);
  }
}

// For pixels of 2 or 4 channels, of which the last is alpha.
class AlphaLanes {
 public:
  ARMCUDA_INLINE AlphaLanes(int channels, float white) : is_grey_(channels == 2), white_(white) {
    for (int lane = 0; lane < kLanes; ++lane) is_alpha_[lane] = -((~lane & (channels - 1)) == 0);
  }

  // Alpha becomes a weight from 0 to 1, which multiplies the colour.
  ARMCUDA_INLINE Floats premultiply(Floats pixels) const {
    const Floats weight = maximum(alphas(pixels, kEachLane) * (1 / white_), splat(kClearWeight));
    return is_alpha_ ? weight : pixels * weight;
  }

  ARMCUDA_INLINE Floats unpremultiply(Floats pixels) const {
    const Floats weight = alphas(pixels, kEachLane);
    const Floats alpha = weight > kNearlyOpaque      ? splat(white_)
                         : weight < 2 * kClearWeight ? Floats{}
                                                     : weight * white_;
    return is_alpha_ ? alpha : pixels / (weight == 0 ? splat(kClearWeight) : weight);
  }

 private:
  template <int... kLane>
  ARMCUDA_INLINE Floats alphas(Floats pixels, std::integer_sequence<int, kLane...>) const {
    return is_grey_ ? shuffle<(kLane | 1)...>(pixels) : shuffle<(kLane | 3)...>(pixels);
  }

  bool is_grey_;
  float white_;
  Ints is_alpha_ = {};
};

// Any type and strides, one sample at a time. Such an image is a resampling's only term.
inline void load_one_by_one(const Term term, int y, Span columns, float* __restrict row) {
  const ImageView image = term.image;
  const int width = columns.end - columns.begin;
  const float weight = term.weight * full_scale(image.type);
  with_sample_type(image.type, [&](auto type) {
    for (int channel = 0; channel < image.channels; ++channel) {
      const char* from = image.at(y, columns.begin, channel);
      for (int x = 0; x < width; ++x, from += image.pixel_stride)
        row[x * image.channels + channel] = load_sample(from, type()) * weight;
    }
  });
  store(row + width * image.channels, Floats{});
}

inline void load_terms(const Resampling& resampling, int y, Span columns, float* row) {
  const int channels = resampling.target.channels;
  const int count = (columns.end - columns.begin) * channels;
  for (int index = 0; index < resampling.term_count; ++index) {
    const Term term = resampling.terms[index];
    const auto add_term = [&](auto sample, int64_t stride) __attribute__((always_inline)) {
      const char* from = term.image.at(y, columns.begin, 0);
      const int readable = (term.image.width - columns.begin) * channels;
      for (int x = 0; x < count; x += kLanes, from += kLanes * stride) {
        __builtin_prefetch(from + 4 * term.image.row_stride);
        const Floats part = read_floats<decltype(sample)>(from, stride, readable - x) * term.weight;
        store(row + x, index == 0 ? part : part + load(row + x));
      }
    };
    if (!with_vector_samples(term.image, add_term)) load_one_by_one(term, y, columns, row);
  }
  if (channels % 2) return;
  const AlphaLanes alpha(channels, resampling.white);
  for (int x = 0; x < count; x += kLanes) store(row + x, alpha.premultiply(load(row + x)));
}

// Swaps the two off-diagonal blocks of each square of twice `kBlock`, then of each smaller one.
template <int kBlock = kLanes / 2, int... kLane>
ARMCUDA_INLINE void transpose(Floats (&square)[kLanes],
                              std::integer_sequence<int, kLane...> lanes) {
  ARMCUDA_UNROLL for (int row = 0; row < kLanes; ++row) {
    if (row & kBlock) continue;
    const Floats a = square[row], b = square[row + kBlock];
    square[row] = shuffle<(kLane & kBlock ? kLanes + kLane - kBlock : kLane)...>(a, b);
    square[row + kBlock] = shuffle<(kLane & kBlock ? kLanes + kLane : kLane + kBlock)...>(a, b);
  }
  if constexpr (kBlock > 1) transpose<kBlock / 2>(square, lanes);
}

// Stores a square of samples, each a vector over rows, at `x` of those rows.
ARMCUDA_INLINE void store_transposed(const Floats* samples, float* const* rows, int x) {
  Floats square[kLanes];
  ARMCUDA_UNROLL for (int lane = 0; lane < kLanes; ++lane) square[lane] = samples[lane];
  transpose(square, kEachLane);
  ARMCUDA_UNROLL for (int row = 0; row < kLanes; ++row) store(rows[row] + x, square[row]);
}

// `kCount` is the number of taps, or 0 where it is not a constant.
template <int kCount, int kChannels>
void filter_transposed(Taps taps, const float* transposed, int left, Span made,
                       float* const* filtered) {
  const int count = kCount ? kCount : taps.count;
  for (int x = made.begin; x < made.end; x += kLanes) {
    Floats samples[kLanes * kChannels];
    const auto filter_pixel = [&](int pixel) __attribute__((always_inline)) {
      const int64_t column = least(x + pixel, made.end - 1);
      const float* from = transposed + int64_t(taps.first[column] - left) * kChannels * kLanes;
      const float* weights = taps.weights + column * count;
      Floats sums[kChannels];
      ARMCUDA_UNROLL for (int channel = 0; channel < kChannels; ++channel) {
        sums[channel] = weights[0] * load(from + channel * kLanes);
      }
      for (int tap = 1; tap < count; ++tap) {
        ARMCUDA_UNROLL for (int channel = 0; channel < kChannels; ++channel) {
          sums[channel] += weights[tap] * load(from + (tap * kChannels + channel) * kLanes);
        }
      }
      ARMCUDA_UNROLL for (int channel = 0; channel < kChannels; ++channel) {
        samples[pixel * kChannels + channel] = sums[channel];
      }
    };
    // The square of one channel stays in registers. More would only make the code longer.
    if constexpr (kChannels == 1) {
      ARMCUDA_UNROLL for (int pixel = 0; pixel < kLanes; ++pixel) filter_pixel(pixel);
    } else {
      _Pragma("GCC unroll 1") for (int pixel = 0; pixel < kLanes; ++pixel) filter_pixel(pixel);
    }
    _Pragma("GCC unroll 1") for (int first = 0; first < kLanes * kChannels; first += kLanes) {
      store_transposed(samples + first, filtered, (x - made.begin) * kChannels + first);
    }
  }
}

// Calls `run` with the usual numbers of taps as constants: Lanczos has 1 to keep a size, 6 to
// enlarge, and 7 to 9 to downscale by up to a third.
template <typename Run>
ARMCUDA_INLINE void with_tap_count(int count, Run run) {
  if (count == 1) return run(std::integral_constant<int, 1>());
  if (count == 6) return run(std::integral_constant<int, 6>());
  if (count == 7) return run(std::integral_constant<int, 7>());
  if (count == 8) return run(std::integral_constant<int, 8>());
  if (count == 9) return run(std::integral_constant<int, 9>());
  run(std::integral_constant<int, 0>());
}

inline void filter_across(const Resampling& resampling, const float* rows, int64_t stride,
                          Span read, Span made, float* transposed, float* const* filtered) {
  const int channels = resampling.target.channels;
  for (int64_t x = 0; x < (read.end - read.begin) * channels; x += kLanes) {
    Floats square[kLanes];
    ARMCUDA_UNROLL for (int row = 0; row < kLanes; ++row) {
      square[row] = load(rows + row * stride + x);
    }
    transpose(square, kEachLane);
    ARMCUDA_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      store(transposed + (x + lane) * kLanes, square[lane]);
    }
  }
  with_tap_count(resampling.columns.count, [&](auto count) {
    static constexpr decltype(&filter_transposed<0, 1>) kByChannels[] = {
        filter_transposed<count(), 1>, filter_transposed<0, 2>, filter_transposed<count(), 3>,
        filter_transposed<count(), 4>};
    kByChannels[channels - 1](resampling.columns, transposed, read.begin, made, filtered);
  });
}

// Writes `samples` of the target's row `y`, from `to` on.
template <typename Sample, int kCount, bool kHasAlpha>
void mix_rows(const Resampling& resampling, const float* const* rows, int y, int samples, char* to,
              int64_t stride) {
  constexpr bool kFloats = std::is_same_v<Sample, float>;
  const int count = kCount ? kCount : resampling.rows.count, shift = resampling.shift;
  const float* weights = resampling.rows.weights + int64_t(y) * count;
  // Copies cannot alias the samples written, so they stay in registers.
  const float* row_copies[kCount + 1];
  float weight_copies[kCount + 1];
  if constexpr (kCount > 0) {
    ARMCUDA_UNROLL for (int tap = 0; tap < kCount; ++tap) {
      row_copies[tap] = rows[tap], weight_copies[tap] = weights[tap];
    }
    rows = row_copies, weights = weight_copies;
  }
  const Floats start = splat(resampling.offset + (kFloats ? 0 : 0.5f));
  const Floats white = splat(resampling.white);
  const AlphaLanes alpha(resampling.target.channels, resampling.white);
  const int64_t rows_ahead = 4 * resampling.target.row_stride;
  const bool adds = resampling.adds_to_target;
  for (int x = 0; x < samples; x += kLanes, to += kLanes * stride) {
    Floats sum = kHasAlpha ? Floats{} : start;
    if (!kHasAlpha && adds) sum += read_floats<Sample>(to, stride, samples - x, shift);
    for (int tap = 0; tap < count; ++tap) sum += weights[tap] * load(rows[tap] + x);
    if (kHasAlpha) sum = alpha.unpremultiply(sum) + start;
    sum = minimum(maximum(sum, Floats{}), white);
    const Ints packed =
        kFloats ? Ints(sum) : pack_low_bytes<sizeof(Sample)>(truncate(sum) << splat_word(shift));
    __builtin_prefetch(to + rows_ahead, 1, 2);
    write_samples<Sample, kLanes>(packed, Ints{}, samples - x, to, stride);
  }
}

inline void filter_down(const Resampling& resampling, const float* const* rows, int y,
                        Span columns) {
  const ImageView target = resampling.target;
  const int width = columns.end - columns.begin, channels = target.channels;
  char* to = target.at(y, columns.begin, 0);
  const auto mix = [&](auto sample, int64_t stride) {
    with_tap_count(resampling.rows.count, [&](auto count) {
      using Sample = decltype(sample);
      (channels % 2
           ? mix_rows<Sample, count(), false>
           : mix_rows<Sample, count(), true>)(resampling, rows, y, width * channels, to, stride);
    });
  };
  if (with_vector_samples(target, mix)) return;
  float mixed[kMaxResampledRun];
  to = reinterpret_cast<char*>(mixed);
  mix(float(), sizeof(float));
  const float to_unit = 1 / resampling.white;
  with_sample_type(target.type, [&](auto type) {
    for (int channel = 0; channel < channels; ++channel) {
      char* sample = target.at(y, columns.begin, channel);
      for (int x = 0; x < width; ++x, sample += target.pixel_stride)
        store_sample(sample, type(), mixed[x * channels + channel] * to_unit);
    }
  });
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
