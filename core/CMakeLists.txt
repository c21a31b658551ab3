find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# Not find_package(dnnl), which asks for OpenCL.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

reel_library(core)
target_include_directories(reel_core SYSTEM PRIVATE ${DNNL_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR})
target_link_libraries(reel_core PUBLIC fmt::fmt PRIVATE hwy::hwy hwy::hwy_contrib nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
                                                        ${DNNL_LIBRARY} ${CMAKE_DL_LIBS})

if(REEL_SANITIZE)
  target_compile_definitions(reel_core PRIVATE REEL_SANITIZED)
endif()

# Integers wrap, as in PyTorch. Kernels are built for AVX-512, AVX2, NEON and plain scalars: SVE's and RISC-V's vectors
# cannot be members of a struct, Highway's emulated ones make x / 0 zero, and the other targets would only lengthen the
# build. Clang warns of each `omp simd` loop that it leaves scalar, such as one that calls libm.
set(kernel_level -O3)
if(REEL_SANITIZE)
  set(kernel_level -O1) # instrumented kernels take minutes each at -O3
endif()
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/cpu/*.cpp)
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-fwrapv;-fno-math-errno;-fno-trapping-math;${kernel_level};$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>"
  COMPILE_DEFINITIONS "HWY_BROKEN_EMU128=1;HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_SCALAR))")
# A loop of one vector a turn runs at half its speed on a core that two threads share.
set_property(SOURCE src/cpu/convert.cpp src/cpu/indexing.cpp src/cpu/reduce.cpp APPEND PROPERTY COMPILE_OPTIONS -funroll-loops)
