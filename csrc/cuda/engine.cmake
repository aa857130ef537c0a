# The `_cuda` module, wherever there is an nvcc. It needs no GPU or driver to build or to import.

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(ARMCUDA_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
  if(NOT ARMCUDA_NVCC)
    message(STATUS "No nvcc on PATH, in CUDA_HOME or in /usr/local/cuda: no CUDA engine")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${ARMCUDA_NVCC})
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(default_architectures ON)
  set(CMAKE_CUDA_ARCHITECTURES 75)  # until the compiler's version is known
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(WARNING "The CUDA engine needs nvcc 12 or later, not ${CMAKE_CUDA_COMPILER_VERSION}: "
                  "it is left out. Set CUDA_HOME to a newer toolkit.")
  return()
endif()
if(default_architectures)
  # Code for sm_80 also runs on sm_86 and sm_89. For any other GPU, the driver compiles the PTX
  # of sm_80 or sm_90.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80 90)
  # A Jetson runs only code that was built for its own architecture, and its processor is an Arm.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(APPEND CMAKE_CUDA_ARCHITECTURES 87-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
message(STATUS "CUDA engine for architectures ${CMAKE_CUDA_ARCHITECTURES}")

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu
     ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
pybind11_add_module(_cuda NO_EXTRAS ${CMAKE_CURRENT_LIST_DIR}/../bindings/cuda.cpp ${cuda_sources})
set_target_properties(_cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
string(REPLACE ";" " " architecture_names "${CMAKE_CUDA_ARCHITECTURES}")
target_compile_definitions(_cuda PRIVATE "ARMCUDA_ARCHITECTURES=\"${architecture_names}\"")
# The runtime's symbols stay private, so that they never mix with those of torch's own runtime.
target_link_options(_cuda PRIVATE LINKER:--exclude-libs,ALL)
