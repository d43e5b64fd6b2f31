#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

/// How a tensor's entries are stored.
enum class Layout : std::uint8_t {
  Strided,
  SparseCsr,
  SparseCsc,
  SparseCoo,
  SparseBsr,
  SparseBsc,
  SparseSemiStructured,
};

inline constexpr Layout strided = Layout::Strided;
inline constexpr Layout sparse_csr = Layout::SparseCsr;
inline constexpr Layout sparse_csc = Layout::SparseCsc;
inline constexpr Layout sparse_coo = Layout::SparseCoo;
inline constexpr Layout sparse_bsr = Layout::SparseBsr;
inline constexpr Layout sparse_bsc = Layout::SparseBsc;
/// 2:4: a matrix that stores two of every four neighbours in a row, or the transpose of one.
inline constexpr Layout sparse_semi_structured = Layout::SparseSemiStructured;

std::string to_string(Layout layout);

}  // namespace sievegrad
#pragma GCC visibility pop
