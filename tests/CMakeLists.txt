# sievegrad_test(<name> [HALVED] USES <targets>... SOURCES <files>...)
#
# One GoogleTest program, <name>_test, and a CTest entry that runs it. A long one is HALVED into the
# entries <name>_0 and <name>_1, which start first.
function(sievegrad_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "HALVED" "" "USES;SOURCES")
  add_executable(${name}_test ${test_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${test_USES} GTest::gtest_main)
  # Optimising test code would double the build and gain little.
  target_compile_options(${name}_test PRIVATE -O0)
  if(NOT test_HALVED)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    return()
  endif()
  foreach(half 0 1)
    add_test(NAME ${name}_${half} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name}_${half} PROPERTIES COST 1000
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half}")
  endforeach()
endfunction()

add_subdirectory(kernels)
add_subdirectory(cuda)
add_subdirectory(fuzz)

# Tests of the public API link the shared library, as users do.
add_library(test_checks STATIC support/checks.cpp)
target_include_directories(test_checks PUBLIC .)
target_link_libraries(test_checks PUBLIC sievegrad GTest::gtest)
target_compile_options(test_checks PRIVATE -O0)

sievegrad_test(core USES test_checks
  SOURCES core/allocator_test.cpp core/dtype_test.cpp core/views_test.cpp autograd/scale_test.cpp
          linalg/solve_test.cpp)
sievegrad_test(io USES test_checks ZLIB::ZLIB
  SOURCES io/formats_test.cpp io/idx_test.cpp io/matrix_test.cpp io/save_test.cpp)
sievegrad_test(autograd USES test_checks
  SOURCES autograd/engine_test.cpp autograd/function_test.cpp autograd/in_place_test.cpp)
sievegrad_test(gradcheck USES sievegrad_commands test_checks GTest::gmock
  SOURCES gradcheck/faults_test.cpp gradcheck/gradcheck_test.cpp gradcheck/right_functions_test.cpp)
sievegrad_test(ops USES test_checks
  SOURCES ops/chains_test.cpp ops/creation_test.cpp ops/edge_values_test.cpp
          sparse/layouts_test.cpp sparse/semi_structured_test.cpp sparse/sparse_test.cpp
          masked/attention_test.cpp linalg/iterations_test.cpp)
add_library(op_table_cases OBJECT ops/table/activation_cases.cpp
  ops/table/elementwise_cases.cpp ops/table/image_cases.cpp ops/table/inputs.cpp
  ops/table/masked_cases.cpp ops/table/naive.cpp ops/table/network_cases.cpp
  ops/table/training_cases.cpp
  ops/table/position_cases.cpp ops/table/product_cases.cpp ops/table/reduction_cases.cpp
  ops/table/sequence_cases.cpp ops/table/shaping_cases.cpp
  ops/table/arrangement_cases.cpp ops/table/statistic_cases.cpp
  ops/table/solve_cases.cpp ops/table/decomposition_cases.cpp ops/table/sparse_cases.cpp)
target_link_libraries(op_table_cases PUBLIC test_checks)
target_compile_options(op_table_cases PRIVATE -O0)
sievegrad_test(op_table HALVED USES op_table_cases
  SOURCES ops/table/forward_test.cpp
          ops/table/masked_test.cpp ops/table/meta_test.cpp ops/table/replay_test.cpp
          ops/table/support_test.cpp ops/table/table_test.cpp)
target_compile_definitions(op_table_test PRIVATE
                           SIEVEGRAD_SUPPORT_PAGE="${PROJECT_SOURCE_DIR}/docs/support.md")
# These look into the graph, which the shared library hides, so they link its objects.
get_property(layers GLOBAL PROPERTY SIEVEGRAD_LAYERS)
sievegrad_test(primitives USES ${layers}
  SOURCES autograd/apply_test.cpp ops/table/kinds_test.cpp
          $<TARGET_OBJECTS:op_table_cases> $<TARGET_OBJECTS:test_checks>)
target_include_directories(primitives_test PRIVATE
                           $<TARGET_PROPERTY:sievegrad,INTERFACE_INCLUDE_DIRECTORIES>)
sievegrad_test(nn USES test_checks
  SOURCES nn/embedding_test.cpp nn/layers_test.cpp nn/models_test.cpp nn/module_test.cpp
          nn/summary_test.cpp distributed/data_parallel_test.cpp data/data_loader_test.cpp
          optim/half_test.cpp optim/lr_scheduler_test.cpp optim/optimizer_test.cpp
          optim/restore_test.cpp nn/training_tools_test.cpp nn/hooks_test.cpp
          optim/lbfgs_test.cpp
          sparsity/rewiring_test.cpp sparsity/structured_rewiring_test.cpp
          sparsity/training_test.cpp
          export/program_test.cpp)
target_compile_definitions(nn_test PRIVATE
                           SIEVEGRAD_LAYER_NUMBERS="${CMAKE_CURRENT_SOURCE_DIR}/nn/layer_numbers.txt")
sievegrad_test(cli USES sievegrad_commands test_checks nlohmann_json::nlohmann_json
  SOURCES cli/files_test.cpp cli/gcn_test.cpp cli/gradcheck_test.cpp cli/train_test.cpp)
add_dependencies(cli_test gradcheck_plugin)
target_compile_definitions(cli_test PRIVATE SIEVEGRAD_PLUGIN="$<TARGET_FILE:gradcheck_plugin>")
set_tests_properties(autograd ops op_table_0 op_table_1 nn cli PROPERTIES LABELS device)

add_test(NAME conductivity_example COMMAND conductivity)
add_test(NAME newton_example COMMAND newton)
add_test(NAME tutorial_example COMMAND tutorial)

if(NOT SIEVEGRAD_SANITIZE)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check_installed.sh
                                ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
endif()

# Never built: it tells clang-tidy how the sources of that separate project compile.
add_library(package_sources OBJECT EXCLUDE_FROM_ALL package/eigen_host.cpp package/training.cpp)
target_link_libraries(package_sources PRIVATE sievegrad Eigen3::Eigen)
