# Sets `nvcc_variable` to an nvcc that can build the engine, or else `reason_variable` to why there
# is none. It is tried here because `enable_language` ends the whole build when a compiler fails.
function(find_nvcc nvcc_variable reason_variable)
  macro(give_up)
    set(${reason_variable} "${reason}" PARENT_SCOPE)
    return()
  endmacro()

  if(WIN32)
    set(reason "nvcc needs Visual Studio on Windows, which this build does not use")
  elseif(APPLE)
    set(reason "macOS has no CUDA")
  elseif(ARMCUDA_ZIG_TARGET)
    set(reason "this wheel was built on another kind of processor")
  elseif(NOT ARMCUDA_CUDA)
    set(reason "it was turned off with ARMCUDA_CUDA=OFF")
  elseif(CMAKE_CUDA_COMPILER)
    set(found ${CMAKE_CUDA_COMPILER})
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    set(found $ENV{CUDACXX})
  else()
    find_program(found nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
                 PATH_SUFFIXES bin NO_CACHE)
    set(reason "no nvcc was found in CUDA_HOME, on PATH or in /usr/local/cuda")
  endif()
  if(NOT found)
    give_up()
  endif()

  execute_process(COMMAND ${found} --version OUTPUT_VARIABLE about ERROR_QUIET)
  if(about MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12)
    set(reason "${found} is version ${CMAKE_MATCH_1}, and 12 or later is needed")
    give_up()
  endif()

  # The host's standard library is what an nvcc most often cannot read.
  set(trial ${CMAKE_BINARY_DIR}/nvcc_trial)
  file(WRITE ${trial}.cu [[
    #include <cuda_fp16.h>
    #include <algorithm>
    #include <cmath>
    #include <functional>
    #include <string>
    __global__ void fill(__half* value) { *value = __float2half(1); }
    int main() { fill<<<1, 1>>>(nullptr); }
  ]])
  separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    list(APPEND flags -ccbin $ENV{CUDAHOSTCXX})
  elseif(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  execute_process(COMMAND ${found} ${flags} -std=c++17 ${trial}.cu -o ${trial}
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    message(WARNING "${found} cannot compile, so the CUDA engine is left out:\n${output}")
    string(REGEX MATCH "(error|fatal|cannot)[^\n]*" cause "${output}")
    if(NOT cause)
      string(REGEX MATCH "[^\n]+" cause "${output}\n${status}")
    endif()
    string(REGEX REPLACE "^(error|fatal) *: *(#error -- )?" "" cause "${cause}")
    string(REGEX REPLACE " The nvcc flag .*" "" cause "${cause}")
    set(reason "${found} cannot compile: ${cause}")
    give_up()
  endif()
  set(${nvcc_variable} ${found} PARENT_SCOPE)
endfunction()
