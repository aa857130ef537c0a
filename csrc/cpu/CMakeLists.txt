find_package(Threads REQUIRED)
add_library(armcuda_cpu OBJECT
  changes.cpp copy.cpp dispatch.cpp job.cpp memory.cpp pixels.cpp region.cpp resample.cpp
  result_writer.cpp
  float/engine.cpp float/layer_packing.cpp float/packing.cpp float/pipeline.cpp float/row_store.cpp
  float/schedule.cpp float/shared_points.cpp float/task_runner.cpp float/weight_rounding.cpp
  int8/engine.cpp int8/packing.cpp)
target_link_libraries(armcuda_cpu PUBLIC Threads::Threads)

set(pixel_source simd/kernels.cpp)
set(float_source float/simd/kernels.cpp)
set(int8_source int8/simd/kernels.cpp)

# Compiles one group of kernels into the namespace `isa`. dispatch.cpp makes tables of the groups.
function(add_kernels group isa lanes registers)
  set(target kernels_${group}_${isa})
  add_library(${target} OBJECT ${${group}_source})
  target_compile_definitions(${target} PRIVATE
    ARMCUDA_INSTRUCTION_SET=${isa} ARMCUDA_LANES=${lanes} ARMCUDA_REGISTERS=${registers})
  # The last three let a comparison and a choice become one minimum, and square roots a vector.
  target_compile_options(${target} PRIVATE
    ${ARGN} -ffp-contract=fast -ffinite-math-only -fno-signed-zeros -fno-math-errno)
  target_sources(armcuda_cpu INTERFACE $<TARGET_OBJECTS:${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma)
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  add_kernels(pixel sse2 4 16)
  add_kernels(float sse2 4 16)
  add_kernels(pixel avx2 8 16 ${avx2})
  add_kernels(float avx2 8 16 ${avx2})
  add_kernels(int8 avx2 8 16 ${avx2})
  add_kernels(float avx_vnni 8 16 ${avx2} -mavxvnni)
  add_kernels(int8 avx_vnni 8 16 ${avx2} -mavxvnni)
  add_kernels(pixel avx512 16 32 ${avx512})
  # Only its int16 layers use VNNI, and they are not chosen on a processor without it.
  add_kernels(float avx512 16 32 ${avx512} -mavx512vnni)
  add_kernels(int8 avx512_vnni 16 32 ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  add_kernels(pixel neon 4 32)
  add_kernels(float neon 4 32)
  add_kernels(int8 neon_dot 4 32)
else()
  message(FATAL_ERROR "armcuda needs x86-64 or 64-bit Arm, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
