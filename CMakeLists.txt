cmake_minimum_required(VERSION 3.24)
project(armcuda LANGUAGES CXX)

option(ARMCUDA_CUDA "Build the CUDA engine if there is an nvcc that works" ON)
option(ARMCUDA_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${ARMCUDA_WERROR})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
include_directories(csrc)

if(NOT CMAKE_CROSSCOMPILING)
  set(interpreter Interpreter)
endif()
find_package(Python REQUIRED COMPONENTS ${interpreter} Development.Module)
set(PYBIND11_USE_CROSSCOMPILING ON)
find_package(pybind11 CONFIG REQUIRED)

add_subdirectory(csrc/cpu)
pybind11_add_module(_cpu NO_EXTRAS csrc/bindings/cpu.cpp csrc/core/planner.cpp)
target_link_libraries(_cpu PRIVATE armcuda_cpu)

include(csrc/cuda/engine.cmake)
