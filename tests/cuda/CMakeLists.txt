if(NOT TARGET reel_cuda)
  return()
endif()

# These cases compare a GPU with the CPU, so they have no run on the CPU alone.
add_executable(test_gpu kernels.cpp runtime.cpp)
if(TARGET reel_nccl_headers)
  target_sources(test_gpu PRIVATE nccl.cpp)
endif()
reel_options(test_gpu)
target_link_libraries(test_gpu PRIVATE reel_testing reel::reel)
add_test(NAME gpu.cuda COMMAND test_gpu)
set_tests_properties(gpu.cuda PROPERTIES ENVIRONMENT REEL_TEST_DEVICE=cuda SKIP_RETURN_CODE 77 LABELS cuda)
set_property(GLOBAL APPEND PROPERTY REEL_DEVICE_TESTS gpu)

find_package(CUDAToolkit REQUIRED QUIET)
add_executable(cudnn_profile EXCLUDE_FROM_ALL cudnn_profile.cpp)
reel_options(cudnn_profile)
target_link_libraries(cudnn_profile PRIVATE reel_cuda_headers reel_core ${CUDNN_LIBRARY})
target_link_options(cudnn_profile PRIVATE LINKER:--disable-new-dtags) # as for reel_cuda

# reel_device_tests builds every area with [device] cases, and each runs them again on the emulated GPU. This is put off
# until all areas are known.
function(reel_finish_device_tests)
  get_property(areas GLOBAL PROPERTY REEL_DEVICE_TESTS)
  add_custom_target(reel_device_tests)
  foreach(area ${areas})
    add_dependencies(reel_device_tests test_${area})
    if(TARGET reel_emulated_gpu)
      add_dependencies(reel_device_tests reel_emulated_gpu)
      add_test(NAME ${area}.emulated COMMAND test_${area} "[device]~[.]")
      set_tests_properties(${area}.emulated PROPERTIES LABELS cuda-emulated ENVIRONMENT
                           "REEL_TEST_DEVICE=cuda;REEL_CUDA_BACKEND=$<TARGET_FILE:reel_emulated_gpu>")
    endif()
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY .. CALL reel_finish_device_tests)

find_library(BOOST_CONTEXT_LIBRARY boost_context)
if(NOT BOOST_CONTEXT_LIBRARY)
  message(STATUS "Reel: no Boost.Context, so no tests on the emulated GPU")
  return()
endif()

# The back end's own sources, compiled as plain C++ against emulator/.
get_target_property(back_end reel_cuda SOURCES)
set(emulator cublaslt.cpp cudnn.cpp guards.cpp runtime.cpp threads.cpp)
list(TRANSFORM emulator PREPEND emulator/)
set_source_files_properties(${back_end} PROPERTIES LANGUAGE CXX)
add_library(reel_emulated_gpu MODULE ${back_end} ${emulator})
reel_options(reel_emulated_gpu)
target_include_directories(reel_emulated_gpu BEFORE PRIVATE emulator/include)
target_link_libraries(reel_emulated_gpu PRIVATE reel_cuda_headers reel_core CUDA::cublasLt ${CUDNN_LIBRARY}
                                                ${BOOST_CONTEXT_LIBRARY} ${CMAKE_DL_LIBS})
# A GPU faults on a misaligned access, and its integers wrap.
target_compile_options(reel_emulated_gpu PRIVATE -O1 -fwrapv -fno-strict-aliasing -Wno-unknown-pragmas
                                                 -fsanitize=alignment -fsanitize-undefined-trap-on-error)
# Allocator::allocate and Allocator::release: see emulator/guards.cpp.
set(allocate _ZN4reel3gpu9Allocator8allocateElPNS_7backend10BlockCacheE)
set(release _ZN4reel3gpu9Allocator7releaseEPvl)
set_source_files_properties(emulator/guards.cpp PROPERTIES COMPILE_DEFINITIONS
                            "REEL_ALLOCATE=\"${allocate}\";REEL_RELEASE=\"${release}\"")
target_link_options(reel_emulated_gpu PRIVATE LINKER:--wrap=${allocate},--wrap=${release},--no-undefined)
set_target_properties(reel_emulated_gpu PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                   LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(TARGET reel_nccl_headers)
  target_sources(reel_emulated_gpu PRIVATE emulator/nccl.cpp)
  target_link_libraries(reel_emulated_gpu PRIVATE reel_nccl_headers)
  # Under this name, the library finds itself when it loads NCCL.
  target_link_options(reel_emulated_gpu PRIVATE LINKER:-soname,libnccl.so.2)
endif()
