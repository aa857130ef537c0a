add_library(armcuda_planes STATIC dispatch.cpp engine.cpp filter.cpp packing.cpp)
target_link_libraries(armcuda_planes PUBLIC armcuda_cpu)

function(add_plane_kernels name namespace lanes registers)
  add_library(plane_kernels_${name} OBJECT simd/kernels.cpp)
  string(REGEX REPLACE "::.*" "" family ${namespace})
  target_compile_definitions(plane_kernels_${name} PRIVATE
    ARMCUDA_KERNELS_NAME="${name}" ARMCUDA_KERNELS_FAMILY="${family}"
    ARMCUDA_INSTRUCTION_SET=${namespace} ARMCUDA_LANES=${lanes} ARMCUDA_REGISTERS=${registers})
  target_compile_options(plane_kernels_${name} PRIVATE
    ${ARGN} -ffp-contract=fast -ffinite-math-only -fno-signed-zeros)
  target_sources(armcuda_planes PRIVATE $<TARGET_OBJECTS:plane_kernels_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_plane_kernels(sse2 sse2 4 16)
  add_plane_kernels(avx2 avx2 8 16 -mavx2 -mfma)
  add_plane_kernels(avx-vnni avx2::vnni 8 16 -mavx2 -mfma -DARMCUDA_AVX_VNNI)
  add_plane_kernels(avx512-vnni avx512::vnni 16 32
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
else()
  add_plane_kernels(neon neon 4 32)
  add_plane_kernels(neon-dot neon::dot 4 32 -march=armv8.2-a+dotprod -DARMCUDA_NEON_DOT)
endif()
