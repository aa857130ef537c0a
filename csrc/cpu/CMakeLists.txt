find_package(Threads REQUIRED)
add_library(armcuda_cpu STATIC
  changes.cpp dispatch.cpp engine.cpp layer_packing.cpp memory.cpp packing.cpp pipeline.cpp
  region.cpp resample.cpp result_writer.cpp row_store.cpp schedule.cpp task_runner.cpp threads.cpp
  weight_rounding.cpp work_count.cpp)
target_link_libraries(armcuda_cpu PUBLIC Threads::Threads)

function(add_kernels isa lanes registers)
  add_library(kernels_${isa} OBJECT simd/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE
    ARMCUDA_INSTRUCTION_SET=${isa} ARMCUDA_LANES=${lanes} ARMCUDA_REGISTERS=${registers})
  # The last three let a comparison and a choice become one minimum, and square roots a vector.
  target_compile_options(kernels_${isa} PRIVATE
    ${ARGN} -ffp-contract=fast -ffinite-math-only -fno-signed-zeros -fno-math-errno)
  target_sources(armcuda_cpu PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(sse2 4 16)
  add_kernels(avx2 8 16 -mavx2 -mfma)
  add_kernels(avx512 16 32 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon 4 32)
else()
  message(FATAL_ERROR "armcuda needs x86-64 or 64-bit Arm, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
