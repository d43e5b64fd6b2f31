#pragma once

#include <sievegrad/io/matrix.h>

#include <array>

// Exported for the command.
#pragma GCC visibility push(default)
namespace sievegrad::detail {

/// As users spell them, in the order of io::Format.
inline constexpr std::array format_names{"mtx", "npz", "npy", "smtx", "libsvm", "edges"};

std::optional<io::Format> format_implied_by(const std::filesystem::path& path);

/// In the dtype and layout that `asked` names. Rounding is allowed, but a number that would become
/// infinite, or is none of an integer dtype's, is refused.
Tensor in_asked_form(const Tensor& x, const io::ReadOptions& asked);

}  // namespace sievegrad::detail
#pragma GCC visibility pop
