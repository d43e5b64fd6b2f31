find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 3.0.2 CONFIG QUIET)
if(NOT pybind11_FOUND)
  message(FATAL_ERROR "pybind11 is missing or too old:\n  ${Python_EXECUTABLE} -m pip install 'pybind11>=3.0.2'")
endif()

# The module holds the library's objects, since it also reads the graph for the garbage collector.
Python_add_library(sievegrad_python MODULE WITH_SOABI
  src/autograd.cpp src/callbacks.cpp src/casters.cpp src/creation.cpp src/derivatives.cpp
  src/distributed.cpp
  src/dlpack.cpp src/elementwise.cpp src/export.cpp src/files.cpp src/foreign.cpp src/gil.cpp
  src/generators.cpp
  src/gradcheck.cpp src/indexing.cpp src/layers.cpp src/linalg.cpp src/listing.cpp src/methods.cpp
  src/module.cpp src/network.cpp src/numpy.cpp src/operations.cpp src/reduction.cpp src/runtime.cpp
  src/sparse.cpp src/tensor.cpp src/tensor_type.cpp src/training.cpp src/wrong_calls.cpp
  src/size_type.cpp src/solver_options.cpp src/sparsity.cpp)
get_property(layers GLOBAL PROPERTY SIEVEGRAD_LAYERS)
target_link_libraries(sievegrad_python PRIVATE ${layers} sievegrad_commands pybind11::headers)
target_compile_definitions(sievegrad_python PRIVATE SIEVEGRAD_VERSION="${PROJECT_VERSION}")
target_compile_options(sievegrad_python PRIVATE -O1)
target_link_options(sievegrad_python PRIVATE LINKER:--as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# <build>/python is an importable package, whose Python files are links to those here.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sievegrad)
set_target_properties(sievegrad_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sievegrad sievegrad/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sievegrad/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

set(into_wheel DESTINATION sievegrad COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS sievegrad_python LIBRARY ${into_wheel})
install(FILES THIRD_PARTY.md ${into_wheel})
foreach(module sievegrad_cuda sievegrad_mpi)
  if(TARGET ${module})
    add_dependencies(sievegrad_python ${module})
    add_custom_command(TARGET sievegrad_python POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                       $<TARGET_FILE:${module}> ${package}/$<TARGET_FILE_NAME:${module}>)
    install(TARGETS ${module} LIBRARY ${into_wheel})
  endif()
endforeach()
# The wheel carries fmt, libzip and METIS, under the names that the loader asks for.
option(SIEVEGRAD_CARRY_LIBRARIES "Put libraries into the wheel; off where auditwheel does that" ON)
get_target_property(fmt_kind fmt::fmt TYPE)
if(SIEVEGRAD_CARRY_LIBRARIES AND fmt_kind STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:fmt::fmt> RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt> ${into_wheel})
endif()
foreach(library ${LIBZIP_LIBRARY} ${METIS_LIBRARY})
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library} OUTPUT_VARIABLE headers)
  if(SIEVEGRAD_CARRY_LIBRARIES AND headers MATCHES "SONAME +([^\n]+)")
    file(REAL_PATH ${library} library_file)
    install(FILES ${library_file} RENAME ${CMAKE_MATCH_1} ${into_wheel})
  endif()
endforeach()

# The C++ side of a test that pytest runs. It is defined here because `make python` leaves the other
# tests out of the build.
add_executable(cpp_training EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/python/cpp_training.cpp)
target_link_libraries(cpp_training PRIVATE sievegrad)
target_compile_options(cpp_training PRIVATE -O0)
