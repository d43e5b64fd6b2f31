# sievegrad_test(<name> USES <targets>... SOURCES <files>...)
#
# One GoogleTest program, <name>_test, and a CTest entry that runs it.
function(sievegrad_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "USES;SOURCES")
  add_executable(${name}_test ${test_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${test_USES} GTest::gtest_main)
  # Optimising test code would double the build and gain little.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

add_subdirectory(kernels)
add_subdirectory(cuda)
