// Every operation of the table, exported, saved, loaded and then replayed on other values and
// patterns.

#include "inputs.h"
#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

std::vector<Tensors> inputs_in_each_layout(const Sample& sample, unsigned seed) {
  std::vector<Tensors> all;
  for_each_layout(
      sample, float64, [&](const Tensors& inputs, PlainIn) { all.push_back(inputs); }, seed);
  return all;
}

ExportedProgram saved_and_loaded(const ExportedProgram& program) {
  const ScratchFolder folder;
  save_program(program, folder.path() / "program");
  ExportedProgram loaded = load_program(folder.path() / "program");
  EXPECT_EQ(to_string(loaded), to_string(program));
  return loaded;
}

void expect_same_replay(const OpCase& op, const Tensors& traced, const Tensors& other,
                        bool through_file) {
  const auto function = [&](In in) { return Tensors{(op.unseeded ? op.unseeded : op.call)(in)}; };
  ExportedProgram program = export_program(function, traced);
  SCOPED_TRACE(to_string(program));
  if (through_file) program = saved_and_loaded(program);
  manual_seed(1);
  const Tensors got = result_and_gradients(program, other);
  manual_seed(1);
  const Tensors want = result_and_gradients(function, other);
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(same_pattern(got[i], want[i]));
    EXPECT_TRUE(allclose(got[i], want[i], {.rtol = 0, .atol = 0, .equal_nan = true}));
  }
}

class Replayed : public testing::TestWithParam<OpCase> {};

TEST_P(Replayed, EqualsTheEagerRunOnAnotherPattern) {
  const OpCase& op = GetParam();
  if (op.cpu_only && !test_device().is_cpu()) GTEST_SKIP() << "It is refused on this device.";
  for (const Sample& sample : op.samples) {
    const std::vector<Tensors> traced = inputs_in_each_layout(sample, 7);
    const std::vector<Tensors> others = inputs_in_each_layout(sample, 8);
    // Each save waits for the disk, and the other samples give the same steps in other sizes.
    const bool is_first = &sample == op.samples.data();
    for (std::size_t i = 0; i < traced.size(); ++i) {
      expect_same_replay(op, traced[i], others[i], is_first);
      if (op.takes_masks && is_first)
        expect_same_replay(op, with_gaps(traced[i], 3), with_gaps(others[i], 4), is_first);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Replayed, testing::ValuesIn(all_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
