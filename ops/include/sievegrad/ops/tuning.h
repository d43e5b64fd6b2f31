#pragma once

// The tuner, which finds the fastest parameters of the sparse kernels. See docs/tuning.md.

#include <sievegrad/core/tensor.h>

#include <map>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The product to tune: `linear(x, weight)` or `matmul(weight, x)`, for a row-major `x`.
enum class TunedProduct : std::uint8_t { Linear, Matmul };

/// The options of `tune`.
struct TuneOptions {
  std::int64_t batch = 256;  ///< The rows of linear's `x`, or the columns of matmul's.
  TunedProduct product = TunedProduct::Linear;
  double seconds = 5;  ///< For each kernel. A parameter that is being searched is finished first.
  /// Where the search starts, for the parameters that it names. The others start at their defaults.
  std::map<std::string, std::int64_t> start{};
  bool store = true;  ///< Else the table is left as it is.
};

/// What `tune` found for one kernel. Times are those of one call, from one race after the search.
struct TunedKernel {
  std::string kernel;  ///< "forward", "input_gradient" or "weight_gradient".
  std::string hardware;
  /// The search's result, or the defaults if that is no faster.
  std::map<std::string, std::int64_t> parameters{};
  double seconds = 0;
  double default_seconds = 0;
  double start_seconds = 0;
  double search_seconds = 0;  ///< With the parameters at which the search ended.
  std::int64_t checked = 0;   ///< Candidates, each compared with the result of the CSR kernels.
  std::int64_t rejected = 0;  ///< Those among them that differed.
};

/// Searches the parameters of the three kernels behind a product with `weight`, a sparse matrix
/// whose values are not read, and stores the best in the tuning table. Later products of about that
/// size and sparsity use them, on this kind of device and in this dtype.
std::vector<TunedKernel> tune(const Tensor& weight, const TuneOptions& options = {});

/// Whether `tune` takes `weight`: a matrix that its device multiplies in blocks, or on a GPU one in
/// any sparse layout but 2:4.
bool is_tunable(const Tensor& weight);

/// The tuning table's file, which need not exist.
std::string tuning_table_path();

}  // namespace sievegrad
#pragma GCC visibility pop
