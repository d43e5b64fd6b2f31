// The class of C++. The Python tests compare the shared iterations with PyTorch.

#include "support/checks.h"

namespace sievegrad::test {
namespace {

Tensor step_on_rosenbrock(optim::LBFGS& optimizer) {
  return optimizer.step([&] {
    optimizer.zero_grad();
    const Tensor x = optimizer.param_groups()[0].params[0].flat_values();
    Tensor loss = 100 * square(x[1] - square(x[0])) + square(1 - x[0]);
    loss.backward();
    return loss;
  });
}

TEST(LBFGS, FindsTheMinimumOnAPattern) {
  const Tensor x = sparse_leaf({{-1, 0}, {0, 2}});
  optim::LBFGS optimizer({x}, {.max_iter = 100,
                               .tolerance_change = 1e-14,
                               .line_search_fn = optim::LineSearch::StrongWolfe});
  EXPECT_TRUE(holds(step_on_rosenbrock(optimizer), 104));
  EXPECT_TRUE(holds(x, {{1, 0}, {0, 1}}, 1e-5));
  EXPECT_REFUSES(ValueError, "closure", static_cast<optim::Optimizer&>(optimizer).step());
  optimizer.add_param_group({leaf(1)});
  EXPECT_REFUSES(ValueError, "one group", step_on_rosenbrock(optimizer));
}

TEST(LBFGS, GoesOnFromACheckpointWithTheSameBits) {
  const optim::LBFGSOptions options{
      .max_iter = 5, .history_size = 3, .line_search_fn = optim::LineSearch::StrongWolfe};
  const Tensor x = leaf({-1, 2});
  optim::LBFGS first({x}, options);
  step_on_rosenbrock(first);
  const io::Value saved = io::checkpoint({.optimizer = &first});
  const Tensor y = x.detach().clone().requires_grad_();
  optim::LBFGS second({y}, options);
  io::restore({.optimizer = &second}, saved);
  step_on_rosenbrock(first);
  step_on_rosenbrock(second);
  EXPECT_TRUE(equal(x, y));
  optim::LBFGS other({y});
  EXPECT_REFUSES(ValueError, "Build it as the saved", io::restore({.optimizer = &other}, saved));
}

/// A checkpoint of one parameter, with the entries that Python's `state_dict` has in other forms.
io::Value as_from_python(const io::Value& saved, const io::Value& line_search) {
  io::Dict state = saved.at("optimizer").at("state").at(0).entries();
  state.insert(state.end(), {{"n_iter", 5}, {"func_evals", 6}});
  io::Dict group = saved.at("optimizer").at("param_groups").items()[0].entries();
  for (auto& [name, value] : group) {
    if (name.as_text() == "line_search_fn") value = line_search;
  }
  const io::Dict optimizer{{"state", io::Dict{{0, state}}},
                           {"param_groups", io::List{io::Value(group)}}};
  return io::Dict{{"optimizer", optimizer}, {"rng", saved.at("rng")}};
}

TEST(LBFGS, GoesOnFromPythonsCheckpoint) {
  for (const bool searches : {false, true}) {
    optim::LBFGSOptions options{.lr = 0.1, .max_iter = 5};
    if (searches) options.line_search_fn = optim::LineSearch::StrongWolfe;
    const auto line_search = [](bool is_on) {
      return is_on ? io::Value("strong_wolfe") : io::Value();
    };
    const Tensor x = leaf({-1, 2});
    optim::LBFGS first({x}, options);
    step_on_rosenbrock(first);
    const io::Value saved = io::checkpoint({.optimizer = &first});
    const Tensor y = x.detach().clone().requires_grad_();
    optim::LBFGS second({y}, options);
    EXPECT_REFUSES(
        ValueError, "line_search_fn",
        io::restore({.optimizer = &second}, as_from_python(saved, line_search(!searches))));
    io::restore({.optimizer = &second}, as_from_python(saved, line_search(searches)));
    step_on_rosenbrock(first);
    step_on_rosenbrock(second);
    EXPECT_TRUE(equal(x, y));
  }
}

}  // namespace
}  // namespace sievegrad::test
