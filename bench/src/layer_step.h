#pragma once

#include <sievegrad/core/layout.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace sievegrad::bench {

using Floats = std::vector<float>;

/// Row-major operands of y = x w^T. The weight is held both dense and as CSR.
struct Layer {
  int batch = 0;
  int inputs = 0;
  int outputs = 0;
  Floats x;
  Floats dy;
  Floats w;
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> indices;
  Floats values;
};

/// Row-major. A sparse contender's `dw` has the stored entries alone.
struct StepResults {
  Floats y;
  Floats dx;
  Floats dw;
};

/// One contender's way to compute y and the gradients of x and w.
class LayerStep {
 public:
  virtual ~LayerStep() = default;
  virtual void run() = 0;
  virtual StepResults results() const = 0;
};

// The layer outlives each of these.
std::unique_ptr<LayerStep> sievegrad_step(const Layer& layer, Layout layout, int block = 0);
/// Four layers, as `Stack` in operands.py describes them. `dw` is the first one's.
std::unique_ptr<LayerStep> sievegrad_stack(const Layer& layer);
/// Just y = w x, where `x` has a row for each input, as in a graph network.
std::unique_ptr<LayerStep> eigen_spmm(const Layer& layer);
std::unique_ptr<LayerStep> sievegrad_spmm(const Layer& layer);
/// The same for a batch of one, as a vector.
std::unique_ptr<LayerStep> eigen_spmv(const Layer& layer);
std::unique_ptr<LayerStep> sievegrad_spmv(const Layer& layer);

/// c = a b, of [m, k] and [k, n]. A transposed operand is stored as [k, m] or [n, k].
struct Product {
  int m;
  int n;
  int k;
  const float* a;
  bool a_transposed;
  const float* b;
  bool b_transposed;
  float* c;

  int a_stride() const { return a_transposed ? m : k; }
  int b_stride() const { return b_transposed ? k : n; }
};

/// Does whatever a library can do ahead of time, and returns the rest.
using Prepare = std::function<void()> (*)(const Product& product);
std::function<void()> eigen_gemm(const Product& product);
std::function<void()> onednn_matmul(const Product& product);
std::function<void()> onednn_sgemm(const Product& product);
std::function<void()> openblas_sgemm(const Product& product);

/// c = a b, for `a` of [m, k] in CSR and a row-major `b` of [k, n].
struct CsrProduct {
  int m;
  int n;
  int k;
  std::int32_t* offsets;
  std::int32_t* indices;
  float* values;
  const float* b;
  float* c;
};

using PrepareCsr = std::function<void()> (*)(const CsrProduct& product);
std::function<void()> eigen_csr_product(const CsrProduct& product);
std::function<void()> mkl_csr_product(const CsrProduct& product);

/// Two such products. Neither library samples a product, so Eigen's dots give the weight's
/// gradient.
std::unique_ptr<LayerStep> csr_step(const Layer& layer, PrepareCsr prepare);

/// Just y = w x, as `eigen_spmm`.
std::unique_ptr<LayerStep> csr_spmm(const Layer& layer, PrepareCsr prepare);

/// Three products on aligned buffers that are allocated once.
std::unique_ptr<LayerStep> dense_step(const Layer& layer, Prepare prepare);

}  // namespace sievegrad::bench
