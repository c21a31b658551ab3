# Each folder here is the executable test_<folder>, unless it has a CMakeLists.txt of its own.
find_package(Catch2 REQUIRED)

# Tests run for a moment and compile for much longer, so they are not optimised.
add_library(reel_testing STATIC support/main.cpp support/testing.cpp)
reel_options(reel_testing)
target_compile_options(reel_testing PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_include_directories(reel_testing PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(reel_testing PUBLIC reel_core Catch2::Catch2)
set_source_files_properties(support/testing.cpp PROPERTIES COMPILE_DEFINITIONS REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# reel_test(<area> [sources...]) builds test_<area>, by default from the current folder's *.cpp, and adds the test <area>.
# If it has [device] cases, it also adds <area>.cuda and lists the area in the global property REEL_DEVICE_TESTS.
function(reel_test area)
  set(sources ${ARGN})
  if(NOT sources)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_executable(test_${area} ${sources})
  reel_options(test_${area})
  target_link_libraries(test_${area} PRIVATE reel_testing)
  if(NOT area MATCHES "^(core|ops)$") # these need only the core, and so build sooner
    target_link_libraries(test_${area} PRIVATE reel::reel)
  endif()
  add_test(NAME ${area} COMMAND test_${area})
  set_tests_properties(${area} PROPERTIES ENVIRONMENT REEL_TEST_DEVICE=cpu)

  foreach(source ${sources})
    file(STRINGS ${source} tagged REGEX "\\[device\\]")
    if(tagged)
      add_test(NAME ${area}.cuda COMMAND test_${area} "[device]~[.]")
      set_tests_properties(${area}.cuda PROPERTIES ENVIRONMENT REEL_TEST_DEVICE=cuda SKIP_RETURN_CODE 77 LABELS cuda)
      set_property(GLOBAL APPEND PROPERTY REEL_DEVICE_TESTS ${area})
      return()
    endif()
  endforeach()
  # Look again when a source changes: it may have gained such a case.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
endfunction()

file(GLOB areas CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM areas support CMakeLists.txt)
foreach(area ${areas})
  file(GLOB own_build CONFIGURE_DEPENDS ${area}/CMakeLists.txt)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*.cpp)
  if(own_build)
    add_subdirectory(${area})
  elseif(sources)
    reel_test(${area} ${sources})
  endif()
endforeach()
