// What lets one header serve the host, the device and every instruction set.
#pragma once

// Always inlined: the linker would merge a shared copy into its AVX-512 version.
#ifdef __CUDACC__
#define ARMCUDA_INLINE __host__ __device__ __forceinline__
#else
#define ARMCUDA_INLINE inline __attribute__((always_inline))
#endif

namespace armcuda {

template <typename T>
ARMCUDA_INLINE constexpr T least(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
ARMCUDA_INLINE constexpr T most(T a, T b) {
  return a < b ? b : a;
}

// NaN becomes `low`.
template <typename T>
ARMCUDA_INLINE constexpr T clamped(T value, T low, T high) {
  return least(most(low, value), high);
}

ARMCUDA_INLINE constexpr int divide_up(int count, int step) { return (count + step - 1) / step; }

ARMCUDA_INLINE constexpr int round_up(int count, int step) { return divide_up(count, step) * step; }

// Unlike `/`, rounds negative numbers down too.
ARMCUDA_INLINE constexpr int divide_down(int value, int step) {
  return (value < 0 ? value - step + 1 : value) / step;
}

template <typename To, typename From>
ARMCUDA_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace armcuda
