# The compiler and libraries of tools/build-wheels.sh. Its sysroot sets the oldest glibc that the
# wheels run on.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64 13.*
  - sysroot_linux-64 2.28.*
  - libhwy >=1.0.3
  - eigen >=3.4,<4
  - fmt >=9
  - cli11 >=2
  - nlohmann_json >=3
  - zlib
  - libzip >=1.7
  - metis 5.1.0
  - patchelf
  - auditwheel
