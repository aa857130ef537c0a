# A toolchain for `zig c++`: Clang with the C and C++ libraries of every system, as one package on
# PyPI. It compiles on Windows, and for other systems in scripts/wheels.py.
#
# ARMCUDA_ZIG is the program. ARMCUDA_ZIG_TARGET is, for example, x86_64-windows-gnu; without a
# target, zig would compile for this very processor.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARMCUDA_ZIG ARMCUDA_ZIG_TARGET)
set(CMAKE_CXX_COMPILER ${ARMCUDA_ZIG} c++ -target ${ARMCUDA_ZIG_TARGET})

# zig adds debug information unless told not to. It builds libc++ once for each set of
# flags, so CMake's trial links get those of the real one.
set(CMAKE_CXX_FLAGS_INIT "-O3 -g0 -fPIC")
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# zig cannot link a bundle for macOS, and Python loads a shared library just as well.
if(ARMCUDA_ZIG_TARGET MATCHES macos)
  set(CMAKE_MODULE_LINKER_FLAGS_INIT "-shared -Wl,-install_name,@rpath/_cpu.so")
endif()
