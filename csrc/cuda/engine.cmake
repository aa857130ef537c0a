# The `_cuda` module, wherever there is an nvcc that works. It needs no GPU or driver to build or
# to import. Without it the build goes on, and leaves the reason for `armcuda info`.

include(${CMAKE_CURRENT_LIST_DIR}/find_nvcc.cmake)
find_nvcc(nvcc why_not)
cmake_path(APPEND CMAKE_BINARY_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} _no_cuda.txt
           OUTPUT_VARIABLE reason_file)
if(NOT nvcc)
  message(STATUS "No CUDA engine: ${why_not}")
  file(WRITE ${reason_file} "${why_not}\n")
  return()
endif()
file(REMOVE ${reason_file})
set(CMAKE_CUDA_COMPILER ${nvcc})

if(NOT CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(default_architectures ON)
  set(CMAKE_CUDA_ARCHITECTURES 75)  # until the compiler's version is known
endif()
enable_language(CUDA)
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
