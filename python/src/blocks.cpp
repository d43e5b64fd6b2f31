#include <pybind11/stl/filesystem.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

auto tune_weight(X weight, Int batch, const std::string& product, double seconds,
                 const std::map<std::string, Int>& start, bool store) {
  const TuneOptions options{batch, choice<TunedProduct>("product", product, {"linear", "matmul"}),
                            seconds, start, store};
  const Unlocked unlocked;
  return tune(weight, options);
}

}  // namespace

void bind_blocks(Binder& b) {
  b.internal("_tune", tune_weight);
  b.function("is_tunable", is_tunable,
             "Whether weight is a matrix that its device multiplies in blocks, as tune needs.",
             "weight"_a);
  b.function(
      "tuning_table_path", [] { return std::filesystem::path(tuning_table_path()); },
      "The file in which `tune` stores its results. It need not exist.");
}

}  // namespace sievegrad::python
