# Tests that need a GPU, real or emulated, run only in the CTest configurations "emulated" and
# "gpu", which tools/gpu.mk chooses.
add_subdirectory(emulator)

add_executable(cuda_test EXCLUDE_FROM_ALL fused_test.cpp gpu_test.cpp routes_test.cpp
               sizes_test.cpp structured_test.cpp
               ../kernels/block_cases.cpp ../kernels/conformance.cpp ../kernels/sparse_cases.cpp
               ../kernels/two_of_four_cases.cpp)
target_include_directories(cuda_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cuda_test PRIVATE sievegrad_core sievegrad_kernels GTest::gmock
                      GTest::gtest_main)
target_compile_options(cuda_test PRIVATE -O0)
# The tiled kernel starts at a size that depends on the count of multiprocessors.
add_test(NAME cuda_emulated
         COMMAND cuda_test --gtest_brief=1 --gtest_filter=-FullGpu.*:WrongLayout.*
         CONFIGURATIONS emulated)
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1 --gtest_filter=-EmulatedGpu.*:WrongLayout.*
         CONFIGURATIONS gpu)
set_tests_properties(cuda PROPERTIES RUN_SERIAL ON)  # It fills the GPU's memory.
# Results stay right when the tensor cores step aside, so only the warning shows it.
set_tests_properties(cuda_emulated cuda PROPERTIES FAIL_REGULAR_EXPRESSION "steps aside")
foreach(layout fragments metadata)
  add_test(NAME cuda_wrong_${layout} COMMAND cuda_test --gtest_brief=1 --gtest_filter=WrongLayout.*
           CONFIGURATIONS emulated)
  set_tests_properties(cuda_wrong_${layout} PROPERTIES
    LABELS emulator ENVIRONMENT SIEVEGRAD_WRONG_LAYOUT=${layout})
endforeach()

add_executable(cuda_steps_test EXCLUDE_FROM_ALL budgets_test.cpp late_errors_test.cpp
               transfers_test.cpp)
get_target_property(library_parts sievegrad LINK_LIBRARIES)  # The count is not exported.
target_link_libraries(cuda_steps_test PRIVATE ${library_parts} GTest::gmock GTest::gtest_main)
target_compile_options(cuda_steps_test PRIVATE -O0)
set_target_properties(cuda_steps_test PROPERTIES UNITY_BUILD OFF)
target_include_directories(cuda_steps_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_test(NAME cuda_transfers COMMAND cuda_steps_test --gtest_brief=1
         --gtest_filter=LateErrors.*:Transfers.* CONFIGURATIONS emulated gpu)
add_test(NAME cuda_budgets COMMAND cuda_steps_test --gtest_brief=1
         --gtest_filter=-LateErrors.*:Transfers.* CONFIGURATIONS emulated)
set_tests_properties(cuda_emulated cuda cuda_transfers cuda_budgets PROPERTIES LABELS gpu)
add_custom_target(gpu_tests DEPENDS cuda_test cuda_steps_test)

# The module is loaded once in a process, so each way of missing it takes a process.
add_executable(cuda_probe probe.cpp)
target_link_libraries(cuda_probe PRIVATE sievegrad)
function(probe_test name environment expected)
  add_test(NAME cuda_${name} COMMAND cuda_probe ${ARGN})
  set_tests_properties(cuda_${name} PROPERTIES
    LABELS gpu ENVIRONMENT ${environment} PASS_REGULAR_EXPRESSION "^0 GPUs: .*${expected}")
endfunction()
probe_test(missing_module SIEVEGRAD_CUDA_MODULE=absent.so "module absent.so is missing")
probe_test(damaged_module SIEVEGRAD_CUDA_MODULE=${CMAKE_CURRENT_LIST_FILE} "module does not load")
probe_test(missing_gpu CUDA_VISIBLE_DEVICES=-1 "finds no GPU" CONFIGURATIONS emulated gpu)
if(TARGET sievegrad_cuda)
  add_dependencies(cuda_probe sievegrad_cuda)
  probe_test(finds_module CUDA_VISIBLE_DEVICES=-1 "(driver is missing|driver runs|finds no GPU)")
endif()
