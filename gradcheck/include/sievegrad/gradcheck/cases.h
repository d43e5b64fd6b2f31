#pragma once

// Cases for `sievegrad gradcheck --plugin`. A plugin is a shared library, built from files with
// cases such as this:
//
//     SIEVEGRAD_GRADCHECK_CASE(cube) { return {my_cube, {sievegrad::sparse::random(...)}}; }

#include <sievegrad/gradcheck/gradcheck.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace sievegrad::autograd {

/// The arguments of one call of `gradcheck`.
struct GradcheckCase {
  CheckedFunction function;
  Tensors inputs;
  GradcheckOptions options{};
};

}  // namespace sievegrad::autograd

// How the command runs cases. A plugin compiles these types in, so they are installed.
namespace sievegrad::detail::runner {

struct NamedCase {
  std::string name;
  /// Gets the user's matrix, as float64 COO, or an undefined tensor.
  std::function<autograd::GradcheckCase(const Tensor& matrix)> make;
  /// Where it runs by default, and can run at all. Empty: as it is made, and in any layout on
  /// request.
  std::vector<std::string> layouts{};
  /// The order of the first check whose function jumps at zeros or ties: 1 for floor, 2 for relu,
  /// whose gradient jumps, and 0 for none. From there on the inputs are moved off such points.
  int jumps_from_order = 0;
};

/// "strided", "coo", "csr", "csc", "bsr", "bsc", "masked", "masked-csr", and "semi_structured",
/// which keeps the first two entries of each group of four.
std::vector<std::string> gradcheck_layouts();

struct CasePlan {
  std::vector<std::string> names{};  ///< Empty for all.
  /// For the first input that requires grad, and the other sparse ones. Empty for each case's own.
  std::vector<std::string> layouts{};
  std::optional<std::filesystem::path> matrix{};
  bool second_order = false;  ///< As well as the first.
  std::optional<bool> fast_mode{};
  std::uint64_t seed = 0;
  Device device{};
  int threads = 0;  ///< 0 leaves them as they are.
  bool wants_pictures = false;
  /// These replace each case's own.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  bool allow_undecided = false;
};

/// Holds no tensors, so that it can come from a plugin with another copy of the library.
struct CaseOutcome {
  std::string name;
  std::string layout;
  int order = 1;
  autograd::Verdict verdict = autograd::Verdict::Failed;
  bool is_accepted = false;  ///< Passed, or undecided where that is allowed.
  std::string summary{};     ///< The report, or the error that was thrown.
  std::vector<autograd::GradcheckFailure> failures{};
  std::string html{};
  std::vector<autograd::GradcheckDoubt> doubts{};
};

/// The case as the command checks it, in one of the `gradcheck_layouts`, or its own for "".
autograd::GradcheckCase prepared(const NamedCase& entry, const std::string& layout, int order,
                                 const CasePlan& plan, const Tensor& matrix = {});

/// Throws for a plan that names what does not exist, or that leaves nothing to run.
std::vector<CaseOutcome> run_cases(const std::vector<NamedCase>& cases, const CasePlan& plan);

/// Such as "5 passed, 0 failed, 1 undecided".
std::string tally(const std::vector<CaseOutcome>& outcomes);

/// One self-contained page for them all.
std::string to_html(const std::vector<CaseOutcome>& outcomes);

/// A case whose first input that requires grad gives way to the user's matrix.
NamedCase named_case(std::string name, std::function<autograd::GradcheckCase()> make);

}  // namespace sievegrad::detail::runner
#pragma GCC visibility pop

namespace sievegrad::detail {

/// What the command finds in a plugin.
struct Plugin {
  /// Changes whenever the types above do, or those that they hold, such as GradcheckOptions.
  int revision = 2;
  std::vector<runner::NamedCase> cases{};
  decltype(&runner::run_cases) run = runner::run_cases;
};

[[gnu::visibility("hidden")]] inline Plugin& this_plugin() {
  static Plugin plugin;
  return plugin;
}

}  // namespace sievegrad::detail

extern "C" [[gnu::visibility("default")]] inline const void* sievegrad_gradcheck_plugin() {
  return &sievegrad::detail::this_plugin();
}

/// Defines a case of a plugin. Follow it with a function body that returns a `GradcheckCase`.
#define SIEVEGRAD_GRADCHECK_CASE(name)                                             \
  static ::sievegrad::autograd::GradcheckCase sievegrad_make_##name();             \
  [[gnu::used]] static const auto sievegrad_keep_##name =                          \
      (::sievegrad::detail::this_plugin().cases.push_back(                         \
           ::sievegrad::detail::runner::named_case(#name, sievegrad_make_##name)), \
       &sievegrad_gradcheck_plugin);                                               \
  static ::sievegrad::autograd::GradcheckCase sievegrad_make_##name()
