#pragma once

// The ways in which a tensor can store its entries. docs/layouts.md helps to choose one.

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

/// The usual dense layout, which stores every element.
inline constexpr Layout strided = Layout::Strided;
/// Compressed rows and compressed columns, for tensors of [batch..., rows, columns, dense...].
inline constexpr Layout sparse_csr = Layout::SparseCsr;
inline constexpr Layout sparse_csc = Layout::SparseCsc;
/// Coordinates, for tensors of [sparse..., dense...]. It takes no memory for an empty row.
inline constexpr Layout sparse_coo = Layout::SparseCoo;
/// As CSR and CSC, but each entry is a dense block. The sizes are multiples of the block's.
inline constexpr Layout sparse_bsr = Layout::SparseBsr;
inline constexpr Layout sparse_bsc = Layout::SparseBsc;
/// 2:4: a matrix that stores two of every four neighbours in a row, or the transpose of one.
inline constexpr Layout sparse_semi_structured = Layout::SparseSemiStructured;

/// The layout's name.
std::string to_string(Layout layout);

}  // namespace sievegrad
#pragma GCC visibility pop
