# Every rank runs the same cases: alone, then under mpirun.
reel_test(distributed)
if(NOT TARGET reel_mpi OR NOT MPIEXEC_EXECUTABLE)
  return()
endif()

# As root too, with more ranks than cores, and through shared memory alone.
set(open_mpi OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
             PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
             OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_plm_rsh_agent=false ASAN_OPTIONS=detect_leaks=0)
function(reel_mpi_test name ranks)
  add_test(NAME distributed.${name} COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} ${ARGN})
  set_tests_properties(distributed.${name} PROPERTIES ENVIRONMENT "${open_mpi};REEL_TEST_RANKS=${ranks}" TIMEOUT 120)
endfunction()

if(TARGET reel_emulated_gpu AND TARGET reel_nccl_headers)
  set(emulated_gpu $<TARGET_FILE:reel_emulated_gpu>)
endif()
foreach(ranks 2 3)
  reel_mpi_test(${ranks}_ranks ${ranks} $<TARGET_FILE:test_distributed> --order decl)
  if(emulated_gpu)
    set(name ${ranks}_ranks.emulated)
    reel_mpi_test(${name} ${ranks} $<TARGET_FILE:test_distributed> "[device]" --order decl)
    set_property(TEST distributed.${name} APPEND PROPERTY ENVIRONMENT REEL_TEST_DEVICE=cuda REEL_CUDA_BACKEND=${emulated_gpu})
    set_property(TEST distributed.${name} PROPERTY LABELS cuda-emulated)
  endif()
endforeach()
reel_mpi_test(example 2 $<TARGET_FILE:example_data_parallel> 100)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME distributed.command COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py)
set_property(TEST distributed.command PROPERTY ENVIRONMENT ${open_mpi} MPIEXEC=${MPIEXEC_EXECUTABLE}
             REEL=$<TARGET_FILE:reel_cli> EMULATED_GPU=${emulated_gpu})

# A job whose rank dies or fails must end, with an error, instead of waiting for it.
foreach(fate dies fails)
  reel_mpi_test(rank_${fate} 2 $<TARGET_FILE:test_distributed> "a rank ${fate}")
  set_tests_properties(distributed.rank_${fate} PROPERTIES TIMEOUT 30
                       PASS_REGULAR_EXPRESSION "exited on[ \n]signal 9|non-zero status")
endforeach()
