#include <sievegrad/sievegrad.h>

#include "layer_step.h"

namespace sievegrad::bench {
namespace {

Tensor weight_of(const Layer& layer, Layout layout, int block) {
  const Shape shape{layer.outputs, layer.inputs};
  if (layout == strided) return from_host(layer.w.data(), shape, float32, {.requires_grad = true});
  return sparse_csr_tensor(tensor(layer.offsets), tensor(layer.indices), tensor(layer.values),
                           shape)
      .to_sparse(layout, {block == 0 ? std::nullopt : std::optional(Shape{block, block})})
      .requires_grad_();
}

class SievegradStep : public LayerStep {
 public:
  SievegradStep(const Layer& layer, Layout layout, int block)
      : x_(from_host(layer.x.data(), {layer.batch, layer.inputs}, float32,
                     {.requires_grad = true})),
        dy_(from_host(layer.dy.data(), {layer.batch, layer.outputs}, float32)),
        w_(weight_of(layer, layout, block)) {}

  void run() override {
    y_ = {};
    x_.set_grad({});
    w_.set_grad({});
    y_ = linear(x_, w_);
    y_.backward(dy_);
  }

  StepResults results() const override {
    const Tensor dw = w_.is_sparse() ? w_.grad().to_sparse_csr().values() : w_.grad();
    return {y_.to_vector<float>(), x_.grad().to_vector<float>(), dw.to_vector<float>()};
  }

 private:
  Tensor x_;
  Tensor dy_;
  Tensor w_;
  Tensor y_;
};

class SievegradStack : public LayerStep {
 public:
  explicit SievegradStack(const Layer& layer)
      : x_(from_host(layer.x.data(), {layer.batch, layer.inputs}, float32,
                     {.requires_grad = true})),
        dy_(x_.detach().clone()) {
    const Tensor w = weight_of(layer, sparse_csr, 0).detach();
    for (int i = 0; i < 4; ++i) {
      // By way of dense, so that no two layers share a pattern and its plans.
      weights_.push_back((i % 2 == 0 ? w : w.t()).to_dense().to_sparse_csr().requires_grad_());
      if (i > 0) model_.append(nn::ReLU());
      model_.append(nn::SparseLinear::from_weight(weights_.back()));
    }
  }

  void run() override {
    x_.set_grad({});
    for (Tensor& w : weights_) w.set_grad({});
    y_ = {};
    y_ = model_(x_);
    y_.backward(dy_);
  }

  StepResults results() const override {
    return {y_.to_vector<float>(), x_.grad().to_vector<float>(),
            weights_[0].grad().values().to_vector<float>()};
  }

 private:
  Tensor x_;
  Tensor dy_;
  Tensors weights_;
  nn::Sequential model_;
  Tensor y_;
};

class SievegradSpmm : public LayerStep {
 public:
  SievegradSpmm(const Layer& layer, const Shape& shape)
      : w_(weight_of(layer, sparse_csr, 0).detach()), x_(reshape(tensor(layer.x), shape)) {}

  void run() override { y_ = matmul(w_, x_); }
  StepResults results() const override { return {y_.to_vector<float>(), {}, {}}; }

 private:
  Tensor w_;
  Tensor x_;
  Tensor y_;
};

}  // namespace

std::unique_ptr<LayerStep> sievegrad_stack(const Layer& layer) {
  return std::make_unique<SievegradStack>(layer);
}

std::unique_ptr<LayerStep> sievegrad_spmv(const Layer& layer) {
  return std::make_unique<SievegradSpmm>(layer, layer.inputs);
}

std::unique_ptr<LayerStep> sievegrad_spmm(const Layer& layer) {
  return std::make_unique<SievegradSpmm>(layer, Shape{layer.inputs, layer.batch});
}

std::unique_ptr<LayerStep> sievegrad_step(const Layer& layer, Layout layout, int block) {
  return std::make_unique<SievegradStep>(layer, layout, block);
}

}  // namespace sievegrad::bench
