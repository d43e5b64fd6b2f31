find_package(Threads REQUIRED)
find_package(hwy 1.0.3 CONFIG QUIET)
find_package(Eigen3 3.4 CONFIG QUIET)
find_package(fmt 9 CONFIG QUIET)
find_package(CLI11 2 CONFIG QUIET)
find_package(nlohmann_json 3 CONFIG QUIET)
find_package(ZLIB QUIET)
# Debian's CMake package for libzip fails unless libzip's command-line tools are installed too.
find_library(LIBZIP_LIBRARY zip)
find_path(LIBZIP_INCLUDE_DIR zip.h)
find_library(METIS_LIBRARY metis)
find_path(METIS_INCLUDE_DIR metis.h)

set(missing "")
macro(sievegrad_require found package)
  if(NOT ${found})
    string(APPEND missing " ${package}")
  endif()
endmacro()

sievegrad_require(hwy_FOUND libhwy-dev)
sievegrad_require(Eigen3_FOUND libeigen3-dev)
sievegrad_require(fmt_FOUND libfmt-dev)
sievegrad_require(CLI11_FOUND libcli11-dev)
sievegrad_require(nlohmann_json_FOUND nlohmann-json3-dev)
sievegrad_require(ZLIB_FOUND zlib1g-dev)
sievegrad_require(LIBZIP_INCLUDE_DIR libzip-dev)
sievegrad_require(METIS_INCLUDE_DIR libmetis-dev)
if(SIEVEGRAD_TESTS)
  find_package(GTest CONFIG QUIET)
  sievegrad_require(GTest_FOUND libgtest-dev)
  if(NOT TARGET GTest::gmock)
    string(APPEND missing " libgmock-dev")
  endif()
endif()

if(missing)
  message(FATAL_ERROR "Libraries are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}\n"
                      "Elsewhere:\n  conda env create -f environment.yml")
endif()

# Most files include <fmt/core.h>, which compiles faster than <fmt/format.h> in Debian's release.
# Later releases declare fmt::format there only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Spectra.cmake)
