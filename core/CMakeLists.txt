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
target_link_libraries(reel_core PUBLIC fmt::fmt PRIVATE hwy::hwy nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
                                                        ${DNNL_LIBRARY} ${CMAKE_DL_LIBS})

# Integers wrap, as in PyTorch. SVE and RISC-V vectors cannot be members of a struct, which our kernels need.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/cpu/*.cpp)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "-O3;-fwrapv;-fno-math-errno;-fno-trapping-math")
