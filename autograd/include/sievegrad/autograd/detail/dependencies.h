#pragma once

// Two levels of forward mode that carry no derivatives, but tell where they can be nonzero. They
// follow the primitives' `reads`, and never look at a value.

#include <sievegrad/autograd/detail/index_sets.h>
#include <sievegrad/autograd/detail/tangents.h>

namespace sievegrad::detail {

/// The paths that a call declares, or else those that follow from its kind.
std::vector<Path> dependency_paths(const Application& call);

/// An element's tangent is the number of the set of those elements of `x` that it can depend on.
class DependencyLevel final : public Level {
 public:
  explicit DependencyLevel(const Array& x);

  Arrays push(const Application& call, Arrays tangents) override;
  /// The pattern of the Jacobian of `y` in `x`, both flattened.
  SparseRows pattern_of(const Array& y);

  /// Of all arrays together that have depended on `x`.
  Int elements() const { return elements_; }
  bool met_users_gradient_rule() const { return met_users_gradient_rule_; }

 private:
  Array united(const Array& a, const Array& b);
  Array united_along(const route::Step& step, const Array& ids);
  template <class AddGroup>
  Array united_in_groups(const Array& ids, Int dim, Int groups, const AddGroup& add_group);
  Array running_unions(const route::RunningSum& lines, const Array& ids);

  Mutex mutex_;
  IndexSets sets_;
  Int elements_;
  bool met_users_gradient_rule_ = false;
};

/// An array's tangent is a hash of all the steps and indices by which it depends on `x`. Arrays
/// with one fingerprint have one pattern, at a small part of the cost of finding it.
class FingerprintLevel final : public Level {
 public:
  explicit FingerprintLevel(const Array& x);

  Arrays push(const Application& call, Arrays tangents) override;
  std::uint64_t fingerprint_of(const Array& y) const;
};

}  // namespace sievegrad::detail
