# What `find_package(sievegrad)` finds. The library's own dependencies are private, so the exported
# target is the whole configuration.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sievegrad)
install(TARGETS sievegrad EXPORT sievegrad INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT sievegrad NAMESPACE sievegrad:: DESTINATION ${package_dir}
        FILE sievegradConfig.cmake)
# Programs written against a release keep compiling against every later one.
write_basic_package_version_file(sievegradConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sievegradConfigVersion.cmake DESTINATION ${package_dir})
