#include <pybind11/stl/filesystem.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

auto fields_of(const TunedKernel& k) {
  return std::tuple(k.kernel, k.hardware, k.parameters, k.seconds, k.default_seconds,
                    k.start_seconds, k.search_seconds, k.checked, k.rejected);
}

auto tune_weight(X weight, Int batch, const std::string& product, double seconds,
                 const std::map<std::string, Int>& start, bool store) {
  const TuneOptions options{batch, choice<TunedProduct>("product", product, {"linear", "matmul"}),
                            seconds, start, store};
  const Unlocked unlocked;
  std::vector<decltype(fields_of({}))> found;
  for (const TunedKernel& kernel : tune(weight, options)) found.push_back(fields_of(kernel));
  return found;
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
