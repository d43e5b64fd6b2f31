#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/keys.h>

#include <numeric>
#include <set>

namespace sievegrad::attention {
namespace {

using namespace detail;

Tensor all_true(const Pattern& pattern) {
  return wrap(compute::full(pattern.values_shape(), true, boolean, pattern.device()), pattern);
}

/// `spans(row, take)` calls `take(begin, end)` for the ascending runs of columns in a row.
template <class Spans>
Tensor from_spans(Int rows, Int columns, Device device, const Spans& spans) {
  if (std::min(rows, columns) < 0 || std::max(rows, columns) >= INT32_MAX) {
    fail<ValueError>("the lengths are {} and {}, but must be from 0 to 2^31 - 2.", rows, columns);
  }
  constexpr Int bytes_per_entry = 5;
  Int total = 0;
  for (Int row = 0; row < rows; ++row) {
    spans(row, [&](Int begin, Int end) { total += end - begin; });
    check_result_fits(total, bytes_per_entry, device);
  }
  const Form form{sparse_csr, {rows, columns}};
  return all_true(pattern_on(device, form, total, [&] {
    const Array offsets = compute::zeros(rows + 1, int64, cpu);
    const Array indices = compute::empty(total, int32, cpu);
    auto* const first = indices.view().as<std::int32_t>();
    auto* next = first;
    for (Int row = 0; row < rows; ++row) {
      spans(row, [&](Int begin, Int end) {
        std::iota(next, next + (end - begin), static_cast<std::int32_t>(begin));
        next += end - begin;
      });
      offsets.view().as<Int>()[row + 1] = next - first;
    }
    return transfer(pattern_from_rows(offsets, indices, form), device);
  }));
}

Prediction causal_shape(ShapeQuery& query) {
  const program::Step& step = query.step;
  return known(step.sizes("queries")) +
         known(step.sizes(step.find("keys") != nullptr ? "keys" : "queries"));
}

Prediction square_shape(ShapeQuery& query) { return Prediction(2, query.step.sizes("length")[0]); }

}  // namespace

constexpr const char* causal_mask_doc =
    R"doc(Builds the mask in which query i sees the keys up to i.

To use it alone, pass `is_causal=True` to attention instead, which stores no mask.

Args:
    queries: The number of queries.
    keys: The number of keys. The default is the number of queries.
    device: Where the mask is stored.

Returns:
    A bool CSR matrix of [queries, keys].

Example:
    >>> sg.nn.attention.causal_mask(3).to_dense().int().tolist()
    [[1, 0, 0], [1, 1, 0], [1, 1, 1]])doc";
const Operation causal_mask_op(causal_mask, "causal_mask(queries, keys=None, *, device=None)",
                               causal_mask_doc, causal_shape, in::Attention);
Tensor causal_mask(std::int64_t queries, std::optional<std::int64_t> keys, Device device) {
  return causal_mask_op.call(queries, keys, device, [&] {
    const Int columns = keys.value_or(queries);
    return from_spans(queries, columns, device,
                      [&](Int row, const auto& take) { take(0, std::min(row + 1, columns)); });
  });
}

constexpr const char* sliding_window_mask_doc =
    R"doc(Builds the mask in which each query sees the keys near it.

Args:
    length: The number of queries, and of keys.
    window: Query i sees the keys j with |i - j| < window. It must be at least 1.
    causal: Leaves out the keys after each query.
    device: Where the mask is stored.

Returns:
    A bool CSR matrix of [length, length].

Example:
    >>> sg.nn.attention.sliding_window_mask(3, 2).to_dense().int().tolist()
    [[1, 1, 0], [1, 1, 1], [0, 1, 1]])doc";
const Operation sliding_window_mask_op(
    sliding_window_mask, "sliding_window_mask(length, window, *, causal=False, device=None)",
    sliding_window_mask_doc, square_shape, in::Attention);
Tensor sliding_window_mask(std::int64_t length, std::int64_t window, const MaskOptions& options) {
  return sliding_window_mask_op.call(length, window, options, [&] {
    if (window < 1) fail<ValueError>("the window is {}, but must be at least 1.", window);
    const Int reach = std::min(window, length) - 1;
    return from_spans(length, length, options.device, [&](Int row, const auto& take) {
      take(std::max<Int>(row - reach, 0), std::min(length, row + 1 + (options.causal ? 0 : reach)));
    });
  });
}

constexpr const char* global_token_mask_doc =
    R"doc(Builds the mask in which some tokens see all others, and are seen by all others.

Args:
    length: The number of queries, and of keys.
    tokens: The positions of the global tokens.
    causal: Leaves out the keys after each query.
    device: Where the mask is stored.

Returns:
    A bool CSR matrix of [length, length].

Raises:
    IndexError: A token is negative, or not below `length`.

Example:
    >>> sg.nn.attention.global_token_mask(3, [0]).to_dense().int().tolist()
    [[1, 1, 1], [1, 0, 0], [1, 0, 0]])doc";
const Operation global_token_mask_op(
    global_token_mask, "global_token_mask(length, tokens, *, causal=False, device=None)",
    global_token_mask_doc, square_shape, in::Attention);
Tensor global_token_mask(std::int64_t length, const std::vector<std::int64_t>& tokens,
                         const MaskOptions& options) {
  return global_token_mask_op.call(length, tokens, options, [&] {
    std::set<Int> global;
    for (const Int token : tokens) {
      if (token < 0 || token >= length) {
        fail<IndexError>("token {} must be at least 0 and below {}.", token, length);
      }
      global.insert(token);
    }
    return from_spans(length, length, options.device, [&](Int row, const auto& take) {
      const Int end = options.causal ? row + 1 : length;
      if (global.contains(row)) return take(0, end);
      for (auto token = global.begin(); token != global.end() && *token < end; ++token) {
        take(*token, *token + 1);
      }
    });
  });
}

constexpr const char* block_mask_doc = R"doc(Builds a mask of whole blocks from a coarse grid.

Args:
    blocks: A bool matrix in any layout, with one entry for each block.
    blocksize: The height and the width of a block.

Returns:
    A bool BSR matrix that stores a block for each true entry of `blocks`.

Note:
    For a finer mask inside the blocks, such as a causal one, mask the result itself:
    `masked.as_masked_tensor(mask, mask.tril())`.

Example:
    >>> grid = sg.eye(2, dtype=sg.bool)
    >>> sg.nn.attention.block_mask(grid, (1, 2)).to_dense().int().tolist()
    [[1, 1, 0, 0], [0, 0, 1, 1]])doc";
const Operation block_mask_op(block_mask, "block_mask(blocks, blocksize)", block_mask_doc,
                              in::Attention);
Tensor block_mask(const Tensor& blocks, const Shape& blocksize) {
  return block_mask_op.call(blocks, blocksize, [&] {
    check_bool(blocks, "the grid of blocks");
    const Tensor stored = blocks.get_data().to_sparse(sparse_csr, {.dense_dim = 0});
    const Pattern grid = select_entries(pattern_of(stored), values_of(stored)).pattern;
    Shape shape = blocks.shape();
    for (Int d = 0; d < 2 && blocksize.size() == 2; ++d) {
      Int& size = shape[shape.size() - 2 + d];
      size = checked_numel({size, blocksize[d]});
    }
    const Structure& rows = grid.structure();
    return all_true(pattern_from_rows(rows.offsets, rows.indices,
                                      requested_form(sparse_bsr, shape, blocksize)));
  });
}

}  // namespace sievegrad::attention
