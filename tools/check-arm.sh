#!/bin/sh
# On Debian: cross-compiles the library for 64-bit Arm, and runs the kernel tests under QEMU.
# The arguments go to CMake.
set -eu
cd "$(dirname "$0")/.."
tools/install-packages.sh build arm
folder=$PWD/build/arm
root=$folder/root

# Arm's libraries are unpacked here, so that the system needs no second architecture.
packages="libhwy-dev libhwy1 libfmt-dev libfmt9 zlib1g-dev zlib1g libzip-dev libzip4 libbz2-1.0 libssl3
          libmetis-dev libmetis5
          libgtest-dev libgmock-dev libeigen3-dev libspectra-dev libcli11-dev nlohmann-json3-dev"
if [ "$(cat "$root/packages" 2>/dev/null)" != "$packages" ]; then
  rm -rf "$root" "$folder/apt"
  mkdir -p "$folder/apt/partial"
  apt="apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache=$folder/apt
       -o Dir::State::Lists=$folder/apt -o Dir::State::status=/dev/null -o APT::Sandbox::User=$(id -un)"
  (
    cd "$folder/apt"
    $apt update
    # shellcheck disable=SC2086
    $apt download $packages
    for package in *.deb; do dpkg -x "$package" unpacked; done
    ln -sf ../../../lib/aarch64-linux-gnu/libz.so.1 unpacked/usr/lib/aarch64-linux-gnu/libz.so
    echo "$packages" >unpacked/packages
    mv unpacked "$root"
  )
fi

libraries=$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu
cmake --preset release -B "$folder/build" -DSIEVEGRAD_TESTS=ON -DSIEVEGRAD_CUDA=OFF -DSIEVEGRAD_MPI=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY \
  -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$libraries" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;/usr/aarch64-linux-gnu;-E;LD_LIBRARY_PATH=$libraries" "$@"
cmake --build "$folder/build" -j "${JOBS:-$(nproc)}" --target sievegrad_product kernels_test cpu_kernels_test
# QEMU 7.2 itself fails when a forked child starts threads.
GTEST_FILTER=-Pool.HasWorkersAgainAfterFork \
  ctest --test-dir "$folder/build" -j "${JOBS:-$(nproc)}" --output-on-failure --no-tests=error -R '^(cpu_)?kernels$'
