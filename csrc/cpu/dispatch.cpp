#include "cpu/dispatch.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#define ARMCUDA_DECLARE_KERNELS(isa) \
  namespace isa {                    \
  extern const PixelKernels kPixels; \
  extern const FloatKernels kFloats; \
  }                                  \
  namespace int8::isa {              \
  extern const Int8Kernels kKernels; \
  }

namespace armcuda::cpu {

ARMCUDA_DECLARE_KERNELS(avx512_vnni)
ARMCUDA_DECLARE_KERNELS(avx512)
ARMCUDA_DECLARE_KERNELS(avx_vnni)
ARMCUDA_DECLARE_KERNELS(avx2)
ARMCUDA_DECLARE_KERNELS(sse2)
ARMCUDA_DECLARE_KERNELS(neon_dot)
ARMCUDA_DECLARE_KERNELS(neon)

namespace {

struct Processor {
  std::vector<Kernels> usable;
  bool splits_wide_vectors = false;  // it runs 512 bits as two halves, one after the other
};

#if defined(__x86_64__)

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// Zeros for a leaf that the processor lacks.
Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers found;
  __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

// XCR0: the registers that the operating system saves when it switches threads.
unsigned saved_registers() {
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Not by `__builtin_cpu_supports`, which some toolchains for Windows answer with no to everything.
Processor detect() {
  constexpr unsigned kYmm = 0x06, kZmm = 0xe6, kAvxVnni = 1 << 4, kZen4Family = 0x19;
  const Registers basic = cpuid(1), extended = cpuid(7);
  const unsigned saved = basic.ecx & bit_OSXSAVE ? saved_registers() : 0;
  const bool has_avx2 =
      has_all(saved, kYmm) && has_all(basic.ecx, bit_AVX | bit_FMA) && extended.ebx & bit_AVX2;
  const bool has_avx512 =
      has_avx2 && has_all(saved, kZmm) &&
      has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  const bool has_avx512_vnni = has_avx512 && extended.ecx & bit_AVX512VNNI;
  const bool has_avx_vnni = has_avx2 && extended.eax >= 1 && cpuid(7, 1).eax & kAvxVnni;
  const unsigned family = (basic.eax >> 8 & 0xf) + (basic.eax >> 20 & 0xff);

  Processor found{{}, cpuid(0).ebx == signature_AMD_ebx && family == kZen4Family};
  const auto add = [&](bool runs, const Kernels& kernels) {
    if (runs) found.usable.push_back(kernels);
  };
  add(has_avx512_vnni,
      {avx512::kPixels, avx512::kFloats, "avx512-vnni", true, &int8::avx512_vnni::kKernels});
  add(has_avx512, {avx512::kPixels, avx512::kFloats, "avx512", false, &int8::avx2::kKernels});
  add(has_avx_vnni,
      {avx2::kPixels, avx_vnni::kFloats, "avx-vnni", true, &int8::avx_vnni::kKernels});
  add(has_avx2, {avx2::kPixels, avx2::kFloats, "avx2", true, &int8::avx2::kKernels});
  add(true, {sse2::kPixels, sse2::kFloats, "sse2", false, nullptr});
  return found;
}

#else

bool has_dot_product() {
#if defined(__APPLE__)
  int has = 1;  // macOS 11 lacks this name, and runs only on processors that have the instruction
  size_t size = sizeof has;
  sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, nullptr, 0);
  return has;
#elif defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}

// No int16: NEON's widening multiply-add does no more in one instruction than its fp32 one.
Processor detect() {
  Processor found;
  if (has_dot_product()) {
    found.usable.push_back(
        {neon::kPixels, neon::kFloats, "neon-dot", false, &int8::neon_dot::kKernels});
  }
  found.usable.push_back({neon::kPixels, neon::kFloats, "neon", false, nullptr});
  return found;
}

#endif

// Made as the module loads, since a fork during a lazy first call would copy its lock held. Never
// deleted, as a daemon thread may still be at work when the process exits.
const Processor& processor = *new Processor(detect());

}  // namespace

const std::vector<Kernels>& usable_kernels() { return processor.usable; }

// On most processors the empty half of a vector costs nothing.
const Kernels& kernels_for_width(const Kernels& best, int channels) {
  const int half = kMaxLanes / 2;
  if (!processor.splits_wide_vectors || best.lanes < kMaxLanes || channels > half) return best;
  return *std::find_if(processor.usable.begin(), processor.usable.end(),
                       [&](const Kernels& kernels) { return kernels.lanes == half; });
}

}  // namespace armcuda::cpu
