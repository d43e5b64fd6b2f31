# The target sievegrad_spectra: Spectra's headers, from the system or else from its release, since
# conda-forge has no package of it. Offline, set FETCHCONTENT_SOURCE_DIR_SPECTRA to an unpacked one.
find_path(SPECTRA_INCLUDE_DIR Spectra/SymGEigsShiftSolver.h)
set(spectra_headers ${SPECTRA_INCLUDE_DIR}/Spectra)
if(NOT SPECTRA_INCLUDE_DIR)
  message(STATUS "Spectra (libspectra-dev) is not installed, so its headers are downloaded")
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
