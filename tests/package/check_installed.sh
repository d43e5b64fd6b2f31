#!/bin/sh
# Installs a build into a scratch folder, and uses it from there as a user would.
# Usage: check_installed.sh SOURCE_DIR BUILD_DIR
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake --install "$2" --prefix "$scratch/prefix" >/dev/null
cp -r "$1/examples" "$1/tests/package" "$scratch"

for project in examples package; do
  cmake -S "$scratch/$project" -B "$scratch/$project/build" -G Ninja \
    -DCMAKE_PREFIX_PATH="$scratch/prefix" -DCMAKE_CXX_FLAGS=-O1 >/dev/null
  cmake --build "$scratch/$project/build"
done
"$scratch/package/build/eigen_host"
"$scratch/package/build/training"
"$scratch/prefix/bin/sievegrad" gradcheck --plugin "$scratch"/examples/build/libgradcheck_plugin.so \
  --op row_scale
"$scratch/examples/build/tour" | grep -z 'values=.11, 3.*all 4 derivatives agree.*20 30'
"$scratch/examples/build/train_sparse_mlp" "$scratch" 2>&1 | grep 'read_idx: cannot open'

# The command needs these, and its plugins the runner. The others' headers are not installed.
for_the_command=' sievegrad::detail::(runner::|PendingFile::|in_asked_form\(|format_implied_by\(|'
for_the_command="$for_the_command"'operations\(|dtype_table|describe_device|wait_for\()'
# nn::ReLU is an alias of this public template, and Sequential asks for its type.
public_template='typeinfo (name )?for sievegrad::detail::Activation<'
symbols=$(nm -DC --defined-only "$(find "$scratch/prefix" -name libsievegrad.so)")
if echo "$symbols" | grep -vE ' (sievegrad::|(typeinfo|typeinfo name|vtable) for sievegrad::)' ||
  echo "$symbols" | grep ' sievegrad::detail::' | grep -vE "$for_the_command|$public_template"; then
  echo "The library exports the symbols above, which are not part of its public API."
  exit 1
fi
