#include <cblas.h>
#include <sievegrad/ops/creation.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "layer_step.h"

namespace sievegrad::bench {
namespace {

/// Tensors serve as buffers, so that peers get the same alignment and huge pages.
class DenseStep : public LayerStep {
 public:
  DenseStep(const Layer& layer, Prepare prepare)
      : x_(tensor(layer.x)), w_(tensor(layer.w)), dy_(tensor(layer.dy)) {
    const auto at = [](const Tensor& buffer) { return buffer.data<float>(); };
    const int batch = layer.batch;
    products_ = {
        prepare({batch, layer.outputs, layer.inputs, at(x_), false, at(w_), true, at(y_)}),
        prepare({batch, layer.inputs, layer.outputs, at(dy_), false, at(w_), false, at(dx_)}),
        prepare({layer.outputs, layer.inputs, batch, at(dy_), true, at(x_), false, at(dw_)})};
  }

  void run() override {
    for (const auto& product : products_) product();
  }

  StepResults results() const override {
    return {y_.to_vector<float>(), dx_.to_vector<float>(), dw_.to_vector<float>()};
  }

 private:
  Tensor x_;
  Tensor w_;
  Tensor dy_;
  Tensor y_ = zeros_like(dy_);
  Tensor dx_ = zeros_like(x_);
  Tensor dw_ = zeros_like(w_);
  std::vector<std::function<void()>> products_;
};

}  // namespace

std::unique_ptr<LayerStep> dense_step(const Layer& layer, Prepare prepare) {
  return std::make_unique<DenseStep>(layer, prepare);
}

std::function<void()> openblas_sgemm(const Product& p) {
  return [p] {
    cblas_sgemm(CblasRowMajor, p.a_transposed ? CblasTrans : CblasNoTrans,
                p.b_transposed ? CblasTrans : CblasNoTrans, p.m, p.n, p.k, 1, p.a, p.a_stride(),
                p.b, p.b_stride(), 0, p.c, p.n);
  };
}

std::function<void()> onednn_sgemm(const Product& p) {
  return [p] {
    dnnl::sgemm(p.a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N', p.m, p.n, p.k, 1, p.a,
                p.a_stride(), p.b, p.b_stride(), 0, p.c, p.n);
  };
}

std::function<void()> onednn_matmul(const Product& p) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto matrix = [&](const float* data, int rows, int columns, bool transposed) {
    const auto order = transposed ? memory::format_tag::ba : memory::format_tag::ab;
    return memory({{rows, columns}, memory::data_type::f32, order}, engine,
                  const_cast<float*>(data));
  };
  const memory a = matrix(p.a, p.m, p.k, p.a_transposed);
  const memory b = matrix(p.b, p.k, p.n, p.b_transposed);
  const memory c = matrix(p.c, p.m, p.n, false);
#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul matmul({{a.get_desc(), b.get_desc(), c.get_desc()}, engine});
#else
  const dnnl::matmul matmul({engine, a.get_desc(), b.get_desc(), c.get_desc()});
#endif
  return [engine, matmul, a, b, c, stream = dnnl::stream(engine)]() mutable {
    matmul.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
    stream.wait();
  };
}

}  // namespace sievegrad::bench
