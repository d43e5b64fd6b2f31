#pragma once

// Python's Generator is a plain class, which holds C++'s in a capsule.

#include "bindings.h"

namespace sievegrad::python {

/// The argument `generator`, which the caller keeps alive.
struct GivenGenerator {
  /// It does nothing for None.
  std::unique_ptr<GeneratorGuard> guard() const {
    return generator == nullptr ? nullptr : std::make_unique<GeneratorGuard>(*generator);
  }

  explicit GivenGenerator(Generator* given = nullptr) : generator(given) {}

  Generator* generator;
};

bool load(py::handle source, GivenGenerator& value);
void bind_generators(Binder& binder);

}  // namespace sievegrad::python

template <>
struct pybind11::detail::type_caster<sievegrad::python::GivenGenerator> {
  PYBIND11_TYPE_CASTER(sievegrad::python::GivenGenerator, const_name("_random.Generator | None"));

  bool load(handle source, bool /*convert*/) { return sievegrad::python::load(source, value); }
};
