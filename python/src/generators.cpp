#include "generators.h"

#include <sievegrad/kernels/detail/private_draws.h>

#include <deque>

namespace sievegrad::python {
namespace {

thread_local std::deque<detail::PrivateDraws> private_draws;

}  // namespace

bool load(py::handle source, GivenGenerator& value) {
  if (source.is_none()) return true;
  if (!py::isinstance(source, package_object("_random", "Generator"))) return false;
  value.generator = source.attr("_source").cast<py::capsule>().get_pointer<Generator>();
  return true;
}

void bind_generators(Binder& b) {
  using State = std::pair<std::uint64_t, std::uint64_t>;
  const auto required = [](const GivenGenerator& given) -> Generator& {
    if (given.generator == nullptr) throw py::type_error("the generator is None.");
    return *given.generator;
  };
  b.internal("_new_generator", []() -> py::object {
    return py::capsule(new Generator, [](void* held) { delete static_cast<Generator*>(held); });
  });
  b.internal("_generator_state", [required](const GivenGenerator& given) {
    const RngState state = required(given).get_state();
    return State(state.seed, state.draws);
  });
  b.internal("_set_generator_state", [required](const GivenGenerator& given, State state) {
    required(given).set_state({state.first, state.second});
  });
  b.internal("_begin_private_draws",
             [](std::uint64_t seed) { private_draws.emplace_back(RngState{.seed = seed}); });
  b.internal("_end_private_draws", [] { private_draws.pop_back(); });
  b.internal("_drawing_from", [](const GivenGenerator& given, const py::function& function) {
    const auto drawing = given.guard();
    return py::object(function());
  });
}

}  // namespace sievegrad::python
