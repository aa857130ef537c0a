# `_cuda` with its kernels run on the CPU, under AddressSanitizer. Only the tests build this.
cmake_minimum_required(VERSION 3.24)
project(armcuda_emulator LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(FATAL_ERROR "The emulator's fibres need g++")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(csrc ${CMAKE_CURRENT_SOURCE_DIR}/../../../csrc CACHE PATH "The sources, or a copy to mutate")
file(GLOB kernels CONFIGURE_DEPENDS ${csrc}/cuda/*.cu)
list(FILTER kernels EXCLUDE REGEX "/device[.]cu$")
file(GLOB planning CONFIGURE_DEPENDS ${csrc}/cuda/*.cpp)
set(machine machine.cpp instructions.cpp device.cpp)

pybind11_add_module(_cuda NO_EXTRAS ${csrc}/bindings/cuda.cpp ${kernels} ${planning} ${machine})
# This folder comes first, so that its cuda/ptx.h and cuda/launch.h hide the real ones.
target_include_directories(_cuda PRIVATE . .. ${csrc})
target_compile_definitions(_cuda PRIVATE "ARMCUDA_ARCHITECTURES=\"emulated\"")
target_compile_options(_cuda PRIVATE -Wall -Wextra -Werror -Wno-unknown-pragmas -ffp-contract=off
                                     -fno-strict-aliasing -U_FORTIFY_SOURCE)
target_link_options(_cuda PRIVATE -fsanitize=address,alignment)

# The sanitizer does not know the fibres' stacks, which stand for registers anyway.
set(checked -O1 -g1 -fsanitize=address,alignment -fno-sanitize-recover=all --param=asan-stack=0)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
set_source_files_properties(${kernels} ${planning} PROPERTIES COMPILE_OPTIONS "${checked}")
set_source_files_properties(${machine} PROPERTIES COMPILE_OPTIONS "-O2;-fno-builtin-memcpy")
