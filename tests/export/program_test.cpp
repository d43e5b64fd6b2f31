#include <thread>

#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

TEST(Export, ListsTheUsersOperationsWithTheirTypes) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "Types name other devices.";
  const Tensor a = eye(4).to_sparse_bsr({2, 2});
  const ExportedProgram program =
      export_program([](In in) { return Tensors{sum(matmul(in[0] * 2, in[1]), 0)}; },
                     {a, ones({4, 3})}, {.names = {"a", "x"}, .dynamic_shapes = {{1, 1, "n"}}});
  EXPECT_EQ(to_string(program), R"(program {
  input a: f32[4, 4]:sparse_bsr{block=2x2, index=i64, stored=s0}
  input x: f32[4, n]
  %0: f32[4, 4]:sparse_bsr{block=2x2, index=i64, stored=s0} = mul(a, 2)
  %1: f32[4, n] = matmul(%0, x)
  %2: f32[n] = sum(%1, dims=[0])
  return %2
})");
  const GraphSignature signature = program.graph_signature();
  EXPECT_EQ(signature.input_specs[0].blocksize, (Shape{2, 2}));
  EXPECT_EQ(signature.output_specs[0].shape, Shape(-1));
  EXPECT_EQ(signature.output_specs[0].symbols[0], "n");
  EXPECT_TRUE(holds(program({ones({4, 4}).to_sparse_bsr({2, 2}), ones({4, 2})})[0], {32, 32}));
  EXPECT_REFUSES(ExportError, "input 0 (a) is f32[4, 4]:sparse_csr",
                 program({a.to_sparse_csr(), ones({4, 2})}));
}

TEST(Export, SharesAModulesParameters) {
  nn::SparseLinear layer = nn::SparseLinear::from_weight(sparse_leaf({{1, 0}, {0, 2}}));
  const ExportedProgram program = export_program(layer, real({{1, 1}}));
  EXPECT_EQ(program.graph_signature().input_specs[1].role, TensorRole::Parameter);
  layer.weight().set_data(sparse_leaf({{0, 3}, {4, 5}}));
  sum(program({real({{1, 2}})})[0]).backward();
  EXPECT_TRUE(holds(layer.weight().grad(), {{0, 2}, {1, 2}}));
}

TEST(Export, PassesADynamicSizeThroughTheParts) {
  const auto doubled = [](In in) {
    Parts parts = to_parts(in[0]);
    parts.tensors.back() = parts.tensors.back() * 2;
    return Tensors{from_parts(parts.description, parts.tensors)};
  };
  const ExportedProgram program =
      export_program(doubled, {sparse_leaf({{1, 0}})}, {.dynamic_shapes = {{0, 0, "rows"}}});
  EXPECT_TRUE(holds(program({sparse_leaf({{0, 1}, {2, 3}})})[0], {{0, 2}, {4, 6}}));
}

TEST(Export, CopiesItsLiteralsOnEachReplay) {
  const ExportedProgram program = export_program(
      [](In in) {
        return Tensors{real({1, 2}) += in[0]};
      },
      {real({0, 0})});
  program({real({5, 5})});
  EXPECT_TRUE(holds(program({real({1, 1})})[0], {2, 3}));
}

TEST(Export, TurnsASizeThatWasReadIntoACondition) {
  const auto average = [](In in) { return Tensors{sum(in[0]) / in[0].nnz()}; };
  const ExportedProgram program = export_program(average, {sparse_leaf({{1, 0, 3}})});
  EXPECT_TRUE(holds(program({sparse_leaf({{0, 2, 4}})})[0], 3));
  EXPECT_REFUSES(ExportError, "requires s0 == 2", program({sparse_leaf({{1, 2, 4}})}));
  EXPECT_REFUSES(ExportError, "n is declared dynamic",
                 export_program(average, {real({1, 2})}, {.dynamic_shapes = {{0, 0, "n"}}}));
}

TEST(Export, RefusesWhatWouldEscapeTheTrace) {
  const Tensor x = real({1, 2});
  const auto branch = [](In in) { return Tensors{sum(in[0]).item() > 0 ? in[0] : -in[0]}; };
  EXPECT_REFUSES(ExportError, "item: reads a tensor's values", export_program(branch, {x}));
  const auto elsewhere = [](In in) {
    std::thread([&] { EXPECT_REFUSES(ExportError, "another thread", exp(in[0])); }).join();
    return in;
  };
  EXPECT_REFUSES(ExportError, "another thread tried to use", export_program(elsewhere, {x}));
  EXPECT_TRUE(holds(-x, {-1, -2}));
}

TEST(Export, RefusesWhatAnotherThreadComputedMeanwhile) {
  const Tensor x = real({1, 2});
  const Tensor weight = real({3, 4});
  Tensor doubled;
  const auto scaled_after = [&](const std::function<void()>& work, const Tensor& scale) {
    const auto function = [&](In in) {
      std::thread(work).join();
      return Tensors{in[0] * scale};
    };
    return export_program(function, {x});
  };
  const auto make = [&] { doubled = weight * 2; };
  EXPECT_REFUSES(ExportError, "another thread made", scaled_after(make, doubled));
  EXPECT_REFUSES(ExportError, "another thread wrote to the memory of c0",
                 scaled_after([&] { doubled[0] += 1; }, doubled));
  EXPECT_REFUSES(ExportError, "another thread wrote to the memory of c0",
                 scaled_after([&] { doubled.set_data(weight + 4); }, doubled));
  // The other thread may read what the program reads, and write to tensors of its own.
  const auto unrelated = [&] { (weight + doubled) += 1; };
  EXPECT_TRUE(holds(scaled_after(unrelated, doubled)({x})[0], {7, 16}));
}

ExportedProgram reloaded(const ExportedProgram& program, const LoadProgramOptions& options = {}) {
  const ScratchFolder folder;
  save_program(program, folder.path() / "program");
  return load_program(folder.path() / "program", options);
}

TEST(SavedProgram, RunsAndTrainsOnAnotherPattern) {
  const Tensor weight = leaf({{1, 2}, {3, 4}});
  const auto layer = [&](In in) { return Tensors{matmul(in[0], weight)}; };
  const ExportedProgram program = export_program(
      layer, {sparse_leaf({{1, 0}})},
      {.dynamic_shapes = {{.dim = 0, .name = "n", .max = 2}}, .parameters = {{"weight", weight}}});
  const ExportedProgram loaded = reloaded(program.with_call_structure("noted"));
  EXPECT_EQ(to_string(loaded), to_string(program));
  EXPECT_EQ(loaded.to_mlir(), program.to_mlir());
  EXPECT_EQ(loaded.call_structure(), "noted");
  const Tensor y = loaded({sparse_leaf({{0, 1}, {2, 0}})})[0];
  EXPECT_TRUE(holds(y, {{3, 4}, {2, 4}}));
  sum(y).backward();
  EXPECT_TRUE(holds(loaded.captured()[0].second.grad(), {{2, 2}, {1, 1}}));
  EXPECT_FALSE(weight.grad().defined());
  EXPECT_REFUSES(ExportError, "requires n <= 2", loaded({sparse_leaf({{1, 0}, {1, 0}, {1, 0}})}));
}

TEST(SavedProgram, KeepsTwoNamesForOneTensor) {
  const Tensor tied = leaf({1, 2});
  const nn::NamedTensors captured =
      reloaded(export_program([&](In in) { return Tensors{in[0] * tied}; }, {real({1, 1})},
                              {.parameters = {{"first", tied}, {"second", tied}}}))
          .captured();
  ASSERT_EQ(captured.size(), 2);
  EXPECT_TRUE(captured[0].second.is_same(captured[1].second));
}

TEST(SavedProgram, MovesToTheDeviceThatIsAskedFor) {
  const Tensor weight = sparse_leaf({{1, 0}, {0, 2}});
  const auto layer = [&](In in) { return Tensors{matmul(weight, in[0]) + ones(2, on_device())}; };
  const ExportedProgram loaded =
      reloaded(export_program(layer, {real({1, 1})}), {.device = "meta"});
  EXPECT_TRUE(loaded.captured()[0].second.requires_grad());
  EXPECT_TRUE(loaded({real({1, 1}).to("meta")})[0].device().is_meta());
}

TEST(SavedProgram, ChecksIndicesWhateverTheSetting) {
  const auto build = [](In in) { return Tensors{sparse_coo_tensor(in[0], real({1}), {2})}; };
  const ExportedProgram loaded = reloaded(export_program(build, {unsqueeze(whole({1}), 0)}));
  const sparse::check_sparse_tensor_invariants unchecked(false);
  EXPECT_REFUSES(Error, "1000000", loaded({unsqueeze(whole({1000000}), 0)}));
}

TEST(SavedProgram, IsNotAnyOtherSavedFile) {
  const ScratchFolder folder;
  save(io::Dict{{"weight", ones(2)}}, folder.path() / "tensors");
  EXPECT_REFUSES(IoError, "holds no program", load_program(folder.path() / "tensors"));
}

}  // namespace
}  // namespace sievegrad::test
