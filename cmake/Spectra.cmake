# The target sievegrad_spectra: Spectra's headers, from the system or else from its release, since
# conda-forge has no package of it. Offline, set FETCHCONTENT_SOURCE_DIR_SPECTRA to an unpacked one.

# lanczos.cpp specialises two of Spectra's inner classes, so it needs the release that it was written for.
function(is_spectra_1_0 result folder)
  file(STRINGS ${folder}/Spectra/Util/Version.h lines REGEX "SPECTRA_(MAJOR_VERSION 1|MINOR_VERSION 0)$")
  list(LENGTH lines count)
  if(NOT count EQUAL 2)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(SPECTRA_INCLUDE_DIR Spectra/Util/Version.h VALIDATOR is_spectra_1_0)
set(spectra_headers ${SPECTRA_INCLUDE_DIR}/Spectra)
if(NOT SPECTRA_INCLUDE_DIR)
  message(STATUS "Spectra 1.0 (libspectra-dev) is not installed, so its headers are downloaded")
  include(FetchContent)
  # The subfolder has no CMakeLists.txt, so Spectra's own build is left out.
  FetchContent_Declare(spectra
    URL https://github.com/yixuan/spectra/archive/refs/tags/v1.0.1.tar.gz
    URL_HASH SHA256=919e3fbc8c539a321fd5a0766966922b7637cc52eb50a969241a997c733789f3
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(spectra)
  set(spectra_headers ${spectra_SOURCE_DIR}/include/Spectra)
endif()

# The link shows Spectra alone. A compiler with a sysroot of its own must not see /usr/include.
set(spectra_folder ${PROJECT_BINARY_DIR}/spectra)
file(MAKE_DIRECTORY ${spectra_folder})
file(CREATE_LINK ${spectra_headers} ${spectra_folder}/Spectra SYMBOLIC)
add_library(sievegrad_spectra INTERFACE IMPORTED)
target_include_directories(sievegrad_spectra INTERFACE ${spectra_folder})
