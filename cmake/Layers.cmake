# sievegrad_layer(<name> USES <targets>... SOURCES <files>...)
#
# One folder of the library, as the object target sievegrad_<name>. It sees the headers of the
# targets that it uses and no others, so an upward include fails to compile.
function(sievegrad_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES")
  set(target sievegrad_${name})
  set(headers ${CMAKE_CURRENT_SOURCE_DIR}/include)
  add_library(${target} OBJECT ${layer_SOURCES})
  target_include_directories(${target} PUBLIC ${headers})
  target_link_libraries(${target} PUBLIC ${layer_USES})
  target_link_libraries(sievegrad PRIVATE $<BUILD_INTERFACE:${target}>)
  target_include_directories(sievegrad PUBLIC $<BUILD_INTERFACE:${headers}>)
  set_property(GLOBAL APPEND PROPERTY SIEVEGRAD_LAYERS ${target})
  install(DIRECTORY ${headers}/ TYPE INCLUDE PATTERN detail EXCLUDE)
endfunction()
