# libreel_cuda.so, which the core loads when a GPU is asked for. Without the toolkit or cuDNN it is left out.
if(NOT REEL_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
  message(STATUS "Reel: no CUDA Toolkit 12 or later, so no GPU back end; set CUDAToolkit_ROOT if there is one")
  return()
endif()

# cuDNN may be inside the toolkit, a system or conda package, or only in the wheel that PyTorch brings.
set(cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR} $ENV{CONDA_PREFIX})
find_program(REEL_PYTHON python3)
if(REEL_PYTHON)
  execute_process(COMMAND ${REEL_PYTHON} -c "import nvidia.cudnn as wheel; print(list(wheel.__path__)[0])"
                  OUTPUT_VARIABLE cudnn_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${cudnn_hints} PATHS ${cudnn_wheel} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR HINTS ${cudnn_hints} PATHS ${cudnn_wheel}
             PATH_SUFFIXES lib lib64)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "Reel: no cuDNN 9, so no GPU back end; set CUDNN_ROOT if there is one")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
endif()
# Machine code for Ampere, Ada and Hopper, and PTX for whatever came later.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "CUDA architectures")
endif()
enable_language(CUDA)

# What the sources need, whether they are compiled for a GPU or for the tests' emulated one.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp src/*.cu)
add_library(reel_cuda_headers INTERFACE)
target_include_directories(reel_cuda_headers INTERFACE src)
target_include_directories(reel_cuda_headers SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
                                                              ${RANDOM123_INCLUDE_DIR})

add_library(reel_cuda MODULE ${sources})
reel_options(reel_cuda)
target_link_libraries(reel_cuda PRIVATE reel_cuda_headers reel_core CUDA::cublasLt ${CUDNN_LIBRARY})
# CMake 3.25 does not know that nvcc has C++20, so the standard is a plain flag, and fmt 9 does not know it either.
set(nvcc_flags -std=c++20 --expt-relaxed-constexpr -DFMT_USE_CONSTEXPR=1 -Xptxas=--warn-on-spills
               -Xcompiler=-Wall,-Wextra $<$<BOOL:${REEL_WERROR}>:--Werror=all-warnings>)
target_compile_options(reel_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
# cuDNN loads its other libraries by name, and only an old-style run path is searched on its behalf.
target_link_options(reel_cuda PRIVATE LINKER:--disable-new-dtags LINKER:--no-undefined)
set_target_properties(reel_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                                           INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS reel_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
