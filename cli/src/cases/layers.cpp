#include "cases.h"

namespace sievegrad::cli::builtin {

void add_images(Cases& cases) {
  const Layouts whole{"strided", "masked"};
  const auto image = [](X a) { return unsqueeze(a, 0); };
  cases.add("conv1d", every_layout(), {Operand::Thin},
            [](In in) { return conv1d(in[1], unsqueeze(in[0], 2), {}, {.padding = 1}); });
  cases.add("conv2d", every_layout(), {Operand::Thin}, [=](In in) {
    return conv2d(image(in[1]), reshape(in[0], {in[0].size(0), 1, -1, 1}), {}, {.padding = 1});
  });
  cases.add("max_pool2d", whole, [=](X a) { return max_pool2d(image(a), 2, {.padding = 1}); });
  cases.add("avg_pool2d", whole, [=](X a) { return avg_pool2d(image(a), 3, {2, 1}); });
  cases.add("adaptive_avg_pool2d", whole, [=](X a) { return adaptive_avg_pool2d(image(a), 3); });
  cases.add("batch_norm", filling(), {Operand::Row},
            [](In in) { return batch_norm(in[0], {.weight = in[1], .training = true}); });
  cases.add("adaptive_max_pool2d", whole, [=](X a) { return adaptive_max_pool2d(image(a), 3); });
  cases.add("max_pool1d", whole, [](X a) { return max_pool1d(a, 2, {.padding = 1}); });
  cases.add("avg_pool1d", whole, [](X a) { return avg_pool1d(a, 3, {2, 1}); });
  cases.add("adaptive_avg_pool1d", whole, [](X a) { return adaptive_avg_pool1d(a, 3); });
  cases.add("adaptive_max_pool1d", whole, [](X a) { return adaptive_max_pool1d(a, 3); });
  cases.jump_from_order(2,
                        {"max_pool1d", "max_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d"});
}

void add_network(Cases& cases) {
  using enum Operand;
  const LossOptions each{Reduction::None};
  cases.add("layer_norm", filling(), {Row, Row}, [](In in) {
    return layer_norm(in[0], in[0].size(1), {in[1], in[2]});
  });
  cases.add("embedding", {"strided"}, [](X a) {
    return embedding(first_and_last(a.size(0), a.device()), a, {.sparse = true});
  });
  cases.add("mse_loss", filling(), {Alike}, [=](In in) { return mse_loss(in[0], in[1], each); });
  cases.add("binary_cross_entropy", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy(probability(in[0]), probability(in[1]), each);
  });
  cases.add("binary_cross_entropy_with_logits", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy_with_logits(in[0], probability(in[1]), each);
  });
  const auto classes = [](X a) {
    return remainder(arange(a.size(0), {.device = a.device()}), a.size(1));
  };
  cases.add("cross_entropy", filling(), [=](X a) {
    return cross_entropy(a, classes(a), {Reduction::None, {}, 0, 0.1});
  });
  cases.add("nll_loss", filling(), [=](X a) { return nll_loss(a, classes(a), {Reduction::None}); });
}

}  // namespace sievegrad::cli::builtin
