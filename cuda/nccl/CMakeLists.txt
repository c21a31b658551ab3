# Adds NCCL to the CUDA back end. It may be inside the toolkit, a system or conda package, or only in PyTorch's wheel.
if(NOT TARGET reel_cuda)
  return()
endif()

get_filename_component(cudnn_prefix ${CUDNN_INCLUDE_DIR} DIRECTORY)
set(hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${cudnn_prefix} ${cudnn_prefix}/../nccl ${CUDAToolkit_BIN_DIR}/.. $ENV{CONDA_PREFIX})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY libnccl.so.2 HINTS ${hints} PATH_SUFFIXES lib lib64)
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "Reel: no NCCL, so no training across GPUs; set NCCL_ROOT if there is one")
  return()
endif()

target_sources(reel_cuda PRIVATE nccl.cpp)
add_library(reel_nccl_headers INTERFACE)
target_include_directories(reel_nccl_headers SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
target_link_libraries(reel_cuda PRIVATE reel_nccl_headers ${CMAKE_DL_LIBS})
# Not linked, but loaded by name when a job first needs it.
get_filename_component(nccl_folder ${NCCL_LIBRARY} DIRECTORY)
set_property(TARGET reel_cuda APPEND PROPERTY BUILD_RPATH ${nccl_folder})
set_property(TARGET reel_cuda APPEND PROPERTY INSTALL_RPATH ${nccl_folder})
