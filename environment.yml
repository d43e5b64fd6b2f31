# For systems without apt:
#   conda env create -f environment.yml && conda activate sievegrad && make test
# conda-forge has no Spectra, so CMake downloads its headers unless the system has them.
name: sievegrad
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - binutils
  - cmake >=3.25
  - make
  - ninja
  - ccache
  - libhwy >=1.0.3
  - eigen >=3.4,<4
  - fmt >=9,<13
  - cli11 >=2
  - nlohmann_json >=3
  - zlib
  - libzip >=1.7
  - metis 5.1.0
  - gtest
  - gmock
  - libboost-devel
  - python >=3.11
