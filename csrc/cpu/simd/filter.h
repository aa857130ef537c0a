// A separable filter in floats. Across a row each result has its own weights, so a vector's worth
// of rows is turned on its side, where one weight serves a whole vector.
#pragma once

#include "cpu/pixel_kernels.h"
#include "cpu/simd/samples.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

ARMCUDA_INLINE Floats to_floats(Ints words) { return __builtin_convertvector(words, Floats); }

template <typename Sample>
ARMCUDA_INLINE void add_term(const Term term, int y, Span columns, bool is_first, float* row) {
  const char* from = term.plane.at(y, columns.begin, 0);
  const int64_t stride = term.plane.pixel_stride;
  const int count = columns.end - columns.begin;
  for (int x = 0; x < count; x += kLanes, from += kLanes * stride) {
    __builtin_prefetch(from + 4 * term.plane.row_stride);
    const Floats weighted = to_floats(read_samples<Sample>(from, stride, count - x)) * term.weight;
    store(row + x, is_first ? weighted : weighted + load(row + x));
  }
}

inline void load_terms(const Filter& filter, int y, Span columns, float* row) {
  for (int index = 0; index < filter.term_count; ++index) {
    const Term& term = filter.terms[index];
    term.plane.type == SampleType::kUint8 ? add_term<uint8_t>(term, y, columns, index == 0, row)
                                          : add_term<uint16_t>(term, y, columns, index == 0, row);
  }
}

// Swaps the two off-diagonal blocks of each square of twice `kBlock`, then of each smaller one.
template <int kBlock, int... kLane>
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

ARMCUDA_INLINE void transpose(Floats (&square)[kLanes]) {
  transpose<kLanes / 2>(square, std::make_integer_sequence<int, kLanes>());
}

// `kCount` is the number of taps, or 0 where the compiler is not to know it.
template <int kCount>
void filter_turned(Taps taps, const float* turned, int left, Span made, float* const* filtered) {
  const int count = kCount ? kCount : taps.count;
  for (int x = made.begin; x < made.end; x += kLanes) {
    Floats square[kLanes];
    ARMCUDA_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t column = least(x + lane, made.end - 1);
      const float* from = turned + (taps.first[column] - left) * kLanes;
      const float* weights = taps.weights + column * count;
      Floats sum = weights[0] * load(from);
      for (int tap = 1; tap < count; ++tap) sum += weights[tap] * load(from + tap * kLanes);
      square[lane] = sum;
    }
    transpose(square);
    ARMCUDA_UNROLL for (int row = 0; row < kLanes; ++row) {
      store(filtered[row] + x - made.begin, square[row]);
    }
  }
}

// Calls `run` with the usual numbers of taps as constants: Lanczos has 1 to keep a size, 6 to
// enlarge, and 7 to 9 to reduce by up to a third.
template <typename Run>
ARMCUDA_INLINE void with_tap_count(int count, Run run) {
  if (count == 1) return run(std::integral_constant<int, 1>());
  if (count == 6) return run(std::integral_constant<int, 6>());
  if (count == 7) return run(std::integral_constant<int, 7>());
  if (count == 8) return run(std::integral_constant<int, 8>());
  if (count == 9) return run(std::integral_constant<int, 9>());
  run(std::integral_constant<int, 0>());
}

inline void filter_across(Taps taps, const float* rows, int stride, Span read, Span made,
                          float* turned, float* const* filtered) {
  for (int x = 0; x < read.end - read.begin; x += kLanes) {
    Floats square[kLanes];
    ARMCUDA_UNROLL for (int row = 0; row < kLanes; ++row) square[row] =
        load(rows + row * stride + x);
    transpose(square);
    ARMCUDA_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      store(turned + (x + lane) * kLanes, square[lane]);
    }
  }
  with_tap_count(taps.count, [&](auto count) {
    filter_turned<count()>(taps, turned, read.begin, made, filtered);
  });
}

template <typename Sample, int kCount>
void filter_down_as(const Filter& filter, const float* const* given_rows, int y, Span columns) {
  // Copies cannot alias the samples written, so they stay in registers.
  const ImageView target = filter.target;
  const int count = kCount ? kCount : filter.rows.count, shift = filter.shift;
  const float* const* rows = given_rows;
  const float* weights = filter.rows.weights + int64_t(y) * count;
  const float* row_copies[kCount + 1];
  float weight_copies[kCount + 1];
  if constexpr (kCount > 0) {
    ARMCUDA_UNROLL for (int tap = 0; tap < kCount; ++tap) {
      row_copies[tap] = rows[tap], weight_copies[tap] = weights[tap];
    }
    rows = row_copies, weights = weight_copies;
  }
  const Floats start = splat(filter.offset + 0.5f), top = splat((1 << filter.depth) - 1);
  const bool adds = filter.adds_to_target;
  const int width = columns.end - columns.begin;
  char* to = target.at(y, columns.begin, 0);
  for (int x = 0; x < width; x += kLanes, to += kLanes * target.pixel_stride) {
    Floats sum = start;
    if (adds) sum += to_floats(read_samples<Sample>(to, target.pixel_stride, width - x) >> shift);
    for (int tap = 0; tap < count; ++tap) sum += weights[tap] * load(rows[tap] + x);
    const Ints levels = truncate(minimum(maximum(sum, Floats{}), top)) << splat_word(shift);
    const Ints packed = pack_low_bytes<sizeof(Sample)>(levels);
    __builtin_prefetch(to + 4 * target.row_stride, 1, 2);
    write_samples<Sample, kLanes>(packed, Ints{}, width - x, to, target.pixel_stride);
  }
}

inline void filter_down(const Filter& filter, const float* const* rows, int y, Span columns) {
  with_tap_count(filter.rows.count, [&](auto count) {
    filter.target.type == SampleType::kUint8
        ? filter_down_as<uint8_t, count()>(filter, rows, y, columns)
        : filter_down_as<uint16_t, count()>(filter, rows, y, columns);
  });
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
