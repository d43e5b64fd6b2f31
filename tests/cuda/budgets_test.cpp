// What a step may cost in launches, waits and memory traffic, as the emulator counts them.
//
// A copy, or a call of cuBLAS, counts as one launch. A real GPU may pick other product kernels, and
// so take a few launches more or fewer.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sievegrad/sievegrad.h>

#include <iostream>

#include "emulator/include/simt_counts.h"

namespace sievegrad {
namespace {

using Int = std::int64_t;
constexpr Device gpu(DeviceType::Cuda);
constexpr std::array step_dtypes{float32, bfloat16};

const simt::Controls& emulator() {
  const char* path = std::getenv("SIEVEGRAD_CUDA_MODULE");
  void* module = cuda::is_available() && path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  void* controls = module == nullptr ? nullptr : dlsym(module, "sievegrad_emulator");
  if (controls == nullptr) throw std::runtime_error("these tests need the emulator.");
  return *static_cast<const simt::Controls*>(controls);
}

/// Of the second call, since the first builds plans and state. A copy counts as a launch.
simt::Counts cost_of(const std::string& name, DType dtype, const std::function<void()>& work) {
  work();
  const simt::Counts before = emulator().counts();
  work();
  const simt::Counts after = emulator().counts();
  const simt::Counts cost{after.launches - before.launches + after.copies - before.copies,
                          after.waits - before.waits, after.copies - before.copies,
                          after.allocations - before.allocations,
                          after.operand_bytes - before.operand_bytes};
  std::cout << name << " in " << to_string(dtype) << ": " << cost.launches << " launches, "
            << cost.waits << " waits, " << cost.allocations << " allocations, "
            << cost.operand_bytes << " bytes\n";
  cuda::synchronize();
  return cost;
}

/// Forward, and backward from a seed that exists already.
simt::Counts cost_of_both_ways(const std::string& name, const Tensors& leaves,
                               const std::function<Tensor()>& forward) {
  const Tensor seed = ones_like(forward().detach());
  return cost_of(name, leaves[0].dtype(),
                 [&] { autograd::grad({forward()}, leaves, {Tensors{seed}}); });
}

Tensor leaf(const Shape& shape, DType dtype) { return randn(shape, {dtype, gpu, true}); }

void expect_within(const simt::Counts& cost, Int launches) {
  EXPECT_LE(cost.launches, launches);
  EXPECT_EQ(cost.waits, 0);
}

TEST(Manners, UsingOneGpuMakesNoContextOnAnother) {
  // This comes first, while no other test has used GPU 0.
  if (emulator().has_context(0)) GTEST_SKIP() << "GPU 0 is in use already.";
  EXPECT_EQ(sum(ones(5, {.device = "cuda:1"})).item(), 5);
  EXPECT_TRUE(emulator().has_context(1));
  EXPECT_FALSE(emulator().has_context(0));
}

TEST(Counts, SeeWaitsAllocationsAndBytes) {
  const Tensor x = ones(1000, {.device = gpu});
  const simt::Counts sum = cost_of("x + x", float32, [&] { x + x; });
  EXPECT_EQ(std::tuple(sum.launches, sum.waits, sum.allocations, sum.operand_bytes),
            std::tuple(1, 0, 1, 8000));
  const simt::Counts read = cost_of("reading", float32, [&] { x.to(cpu); });
  EXPECT_EQ(std::tuple(read.copies, read.waits), std::tuple(1, 1));
}

TEST(Budgets, OfTheDemosStep) {
  for (const DType dtype : step_dtypes) {
    const nn::SparseLinearOptions options{.sparsity = 0.9, .dtype = dtype, .device = gpu};
    nn::Sequential model{nn::SparseLinear(784, 1024, options), nn::ReLU(),
                         nn::SparseLinear(1024, 1024, options), nn::ReLU(),
                         nn::Linear(1024, 10, {.dtype = dtype, .device = gpu})};
    optim::Adam optimizer(model.parameters());
    const Tensor x = randn({256, 784}, {dtype, gpu});
    const Tensor labels = randint(0, 10, 256, {.device = gpu});
    const auto step = [&] {
      // The demo's schedule gives each step another rate.
      optimizer.param_groups()[0].lr *= 0.99;
      optimizer.zero_grad();
      cross_entropy(model(x), labels).backward();
      optimizer.step();
    };
    expect_within(cost_of("the demo's step", dtype, step), 30);
  }
}

TEST(Budgets, OfASparseEncoderLayersStep) {
  for (const DType dtype : step_dtypes) {
    for (const bool is_causal : {false, true}) {
      nn::TransformerEncoderLayer layer(128, 4,
                                        {.dim_feedforward = 256,
                                         .batch_first = true,
                                         .sparsity = 0.9,
                                         .dtype = dtype,
                                         .device = gpu});
      optim::Adam optimizer(layer.parameters());
      const Tensor x = randn({8, 32, 128}, {dtype, gpu});
      const Tensor seed = randn_like(x);
      const auto step = [&] {
        optimizer.zero_grad();
        layer.forward(x, {.is_causal = is_causal}).backward(seed);
        optimizer.step();
      };
      expect_within(cost_of("an encoder layer's step", dtype, step), 70);
    }
  }
}

TEST(Budgets, OfFusedOperations) {
  for (const DType dtype : step_dtypes) {
    const Tensor x = leaf({600, 64}, dtype);
    const Tensor weight = leaf(64, dtype);
    const Tensor bias = leaf(64, dtype);
    const Tensor labels = randint(0, 64, 600, {.device = gpu});
    const Int bytes = x.nbytes();
    const simt::Counts norm = cost_of_both_ways("layer_norm", {x, weight, bias}, [&] {
      return layer_norm(x, 64, {weight, bias});
    });
    expect_within(norm, 4);
    // Halves stay halves: seven passes over arrays of x's size, and a little for the statistics.
    EXPECT_LT(norm.operand_bytes, 9 * bytes);
    expect_within(
        cost_of_both_ways("rms_norm", {x, weight}, [&] { return rms_norm(x, 64, {weight}); }), 4);
    const simt::Counts loss =
        cost_of("cross_entropy", dtype, [&] { autograd::grad({cross_entropy(x, labels)}, {x}); });
    expect_within(loss, 4);
    EXPECT_LT(loss.operand_bytes, 6 * bytes);
    expect_within(cost_of_both_ways("dropout", {x}, [&] { return dropout(x, 0.1); }), 2);
    const simt::Counts activation = cost_of_both_ways("gelu", {x}, [&] { return gelu(x); });
    expect_within(activation, 2);
    EXPECT_EQ(activation.operand_bytes, 5 * bytes);
  }
}

TEST(Budgets, OfLookupsAndMaskedLayersHaveNoWaits) {
  for (const DType dtype : step_dtypes) {
    const Tensor table = leaf({500, 16}, dtype);
    for (const Int count : {20, 1000}) {
      const Tensor rows = randint(0, 500, count, {.device = gpu});
      expect_within(cost_of_both_ways("embedding", {table}, [&] { return embedding(rows, table); }),
                    16);
      expect_within(cost_of_both_ways("embedding with padding", {table},
                                      [&] { return embedding(rows, table, {.padding_idx = 0}); }),
                    20);
    }
    const Tensor x = leaf({40, 16}, dtype);
    const Tensor mask = rand({40, 16}, {.device = gpu}) < 0.7;
    for (const Tensor& weight : {table, table.detach().to_sparse_csr().requires_grad_()}) {
      const Tensor bias = leaf(500, dtype);
      const auto masked_linear = [&] {
        return linear(masked::as_masked_tensor(x, mask), weight, bias).get_data();
      };
      expect_within(cost_of_both_ways("masked linear", {x, weight, bias}, masked_linear), 30);
    }
  }
}

TEST(Budgets, OfStepsWithClippingAndEveryOptimizerHaveNoWaits) {
  nn::Sequential model{nn::Embedding(30, 8, {}, {.device = gpu}), nn::BatchNorm(8, {.device = gpu}),
                       nn::Linear(8, 5, {.device = gpu})};
  const Tensor labels = randint(0, 5, 16, {.device = gpu});
  optim::SGD sgd(model.parameters(), {.momentum = 0.9});
  optim::AdamW adam(model.parameters());
  optim::Adagrad adagrad(model.parameters());
  optim::RMSprop rmsprop(model.parameters());
  for (optim::Optimizer* optimizer :
       std::array<optim::Optimizer*, 4>{&sgd, &adam, &adagrad, &rmsprop}) {
    const auto step = [&] {
      optimizer->zero_grad();
      nll_loss(log_softmax(model(labels), 1), labels).backward();
      nn::utils::clip_grad_norm_(model.parameters(), 1);
      optimizer->step();
    };
    EXPECT_EQ(cost_of("a clipped step", float32, step).waits, 0);
  }
}

TEST(Budgets, OfAttentionsMemoryAreLinearInTheLength) {
  const auto peak = [](Int length, bool is_causal) {
    const Tensor x = leaf({1, 1, length, 8}, bfloat16);
    cuda::reset_peak_memory_stats();
    const Int before = cuda::memory_stats().allocated;
    scaled_dot_product_attention(x, x, x, {.is_causal = is_causal}).backward(x.detach());
    return cuda::memory_stats().peak - before;
  };
  peak(16, false);
  for (const bool is_causal : {false, true})
    EXPECT_LE(peak(256, is_causal), 4 * peak(64, is_causal));
}

TEST(Replay, OfAnOptimizersLaunchTakesTheNextStep) {
  const auto stepped = [](const std::function<void(optim::Adam&)>& second_step) {
    const Tensor w = ones(5, {.device = gpu, .requires_grad = true});
    w.set_grad(arange(5, {float32, gpu}));
    optim::Adam optimizer({w}, {.lr = 0.1});
    optimizer.step();
    second_step(optimizer);
    return w.to_vector();
  };
  const std::vector<double> twice = stepped([](optim::Adam& optimizer) { optimizer.step(); });
  EXPECT_EQ(stepped([](optim::Adam&) { emulator().repeat_launch(); }), twice);
}

TEST(Replay, OfDropoutDrawsTheNextNumbers) {
  const Tensor x = ones(3000, {.device = gpu, .requires_grad = true});
  manual_seed(1);
  const std::vector<double> first = dropout(x, 0.5).to_vector();
  const std::vector<double> second = dropout(x, 0.5).to_vector();
  ASSERT_NE(first, second);
  manual_seed(1);
  // The graph keeps the flags alive that the kernel writes.
  const Tensor y = dropout(x, 0.5);
  emulator().repeat_launch();
  EXPECT_EQ(y.to_vector(), second);
  // The host has not counted that draw, so it must set the counter before the next.
  manual_seed(2);
}

}  // namespace
}  // namespace sievegrad
