#include <Eigen/SparseCore>

#include "layer_step.h"

namespace sievegrad::bench {
namespace {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Csr = Eigen::SparseMatrix<float, Eigen::RowMajor>;

Eigen::Map<const RowMatrix> mapped(const float* data, int rows, int columns) {
  return {data, rows, columns};
}

Csr sparse_weight(const Layer& layer) {
  return Eigen::Map<const Csr>(layer.outputs, layer.inputs, std::ssize(layer.values),
                               layer.offsets.data(), layer.indices.data(), layer.values.data());
}

/// Eigen's own transposition goes element by element through the whole matrix, missing the cache.
template <class Matrix>
void transpose_in_blocks(const Matrix& from, RowMatrix& to) {
  constexpr Eigen::Index side = 16;
  to.resize(from.cols(), from.rows());
#pragma omp parallel for
  for (Eigen::Index i = 0; i < from.rows(); i += side) {
    const Eigen::Index height = std::min(side, from.rows() - i);
    for (Eigen::Index j = 0; j < from.cols(); j += side) {
      const Eigen::Index width = std::min(side, from.cols() - j);
      to.block(j, i, width, height) = from.block(i, j, height, width).transpose();
    }
  }
}

CsrProduct product_of(Csr& a, const RowMatrix& b, RowMatrix& c) {
  return {static_cast<int>(a.rows()),
          static_cast<int>(b.cols()),
          static_cast<int>(a.cols()),
          a.outerIndexPtr(),
          a.innerIndexPtr(),
          a.valuePtr(),
          b.data(),
          c.data()};
}

/// Products are fastest with one row of activations per feature. The transposed weight is not
/// timed.
class CsrStep : public LayerStep {
 public:
  CsrStep(const Layer& layer, PrepareCsr prepare)
      : layer_(layer),
        w_(sparse_weight(layer)),
        wt_(w_.transpose()),
        xt_(layer.inputs, layer.batch),
        yt_(layer.outputs, layer.batch),
        dyt_(layer.outputs, layer.batch),
        dxt_(layer.inputs, layer.batch),
        dw_(layer.values.size()),
        forward_(prepare(product_of(w_, xt_, yt_))),
        backward_(prepare(product_of(wt_, dyt_, dxt_))) {}

  void run() override {
    transpose_in_blocks(mapped(layer_.x.data(), layer_.batch, layer_.inputs), xt_);
    forward_();
    transpose_in_blocks(yt_, y_);
    transpose_in_blocks(mapped(layer_.dy.data(), layer_.batch, layer_.outputs), dyt_);
    backward_();
    transpose_in_blocks(dxt_, dx_);
#pragma omp parallel for
    for (int row = 0; row < layer_.outputs; ++row) {
      for (int k = layer_.offsets[row]; k < layer_.offsets[row + 1]; ++k) {
        dw_[k] = dyt_.row(row).dot(xt_.row(layer_.indices[k]));
      }
    }
  }

  StepResults results() const override {
    return {{y_.data(), y_.data() + y_.size()}, {dx_.data(), dx_.data() + dx_.size()}, dw_};
  }

 private:
  const Layer& layer_;
  Csr w_;
  Csr wt_;
  RowMatrix xt_, yt_, dyt_, dxt_, y_, dx_;
  Floats dw_;
  std::function<void()> forward_, backward_;
};

class CsrSpmm : public LayerStep {
 public:
  CsrSpmm(const Layer& layer, PrepareCsr prepare)
      : w_(sparse_weight(layer)),
        x_(mapped(layer.x.data(), layer.inputs, layer.batch)),
        y_(layer.outputs, layer.batch),
        product_(prepare(product_of(w_, x_, y_))) {}

  void run() override { product_(); }
  StepResults results() const override { return {{y_.data(), y_.data() + y_.size()}, {}, {}}; }

 private:
  Csr w_;
  RowMatrix x_, y_;
  std::function<void()> product_;
};

template <class Dense>
class EigenSpmm : public LayerStep {
 public:
  explicit EigenSpmm(const Layer& layer)
      : w_(sparse_weight(layer)), x_(mapped(layer.x.data(), layer.inputs, layer.batch)) {}

  void run() override { y_.noalias() = w_ * x_; }
  StepResults results() const override { return {{y_.data(), y_.data() + y_.size()}, {}, {}}; }

 private:
  Csr w_;
  Dense x_, y_;
};

}  // namespace

std::unique_ptr<LayerStep> eigen_spmm(const Layer& layer) {
  return std::make_unique<EigenSpmm<RowMatrix>>(layer);
}

std::unique_ptr<LayerStep> eigen_spmv(const Layer& layer) {
  return std::make_unique<EigenSpmm<Eigen::VectorXf>>(layer);
}

std::unique_ptr<LayerStep> csr_step(const Layer& layer, PrepareCsr prepare) {
  return std::make_unique<CsrStep>(layer, prepare);
}

std::unique_ptr<LayerStep> csr_spmm(const Layer& layer, PrepareCsr prepare) {
  return std::make_unique<CsrSpmm>(layer, prepare);
}

std::function<void()> eigen_csr_product(const CsrProduct& p) {
  return [p] {
    const Eigen::Map<const Csr> a(p.m, p.k, p.offsets[p.m], p.offsets, p.indices, p.values);
    Eigen::Map<RowMatrix>(p.c, p.m, p.n).noalias() = a * mapped(p.b, p.k, p.n);
  };
}

std::function<void()> eigen_gemm(const Product& p) {
  return [p] {
    Eigen::Map<RowMatrix> c(p.c, p.m, p.n);
    // A layer step never transposes both.
    if (p.a_transposed) {
      c.noalias() = mapped(p.a, p.k, p.m).transpose() * mapped(p.b, p.k, p.n);
    } else if (p.b_transposed) {
      c.noalias() = mapped(p.a, p.m, p.k) * mapped(p.b, p.n, p.k).transpose();
    } else {
      c.noalias() = mapped(p.a, p.m, p.k) * mapped(p.b, p.k, p.n);
    }
  };
}

}  // namespace sievegrad::bench
