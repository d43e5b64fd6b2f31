#pragma once

// Saving and loading tensors and plain values as safetensors. docs/formats.md specifies the file.

#include <sievegrad/io/value.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Writes a safetensors file, nested at most 64 deep. Tensors keep their layout, mask and
/// `requires_grad`, and a shared pattern is stored once. The file is on the disk when this returns;
/// after an error or a crash, the previous one is whole.
void save(const io::Value& value, const std::filesystem::path& path);

/// The options of `load`.
struct LoadOptions {
  /// Where the tensors go, by default the CPU.
  Device device{};
};

/// Reads what `save` wrote, or any other safetensors file as a dict of tensors. It runs no code,
/// and checks every index and checksum. Tensors come back as leaves, without gradients.
io::Value load(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
