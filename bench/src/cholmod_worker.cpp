// CHOLMOD as a contender of factorisations.py, in the protocol of workers.py. Its supernodal
// module is under the GPL, so this program is all that links it, and it links nothing of ours.

#include <cholmod.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "array_files.h"

namespace {

namespace fs = std::filesystem;
using namespace sievegrad::bench;

/// One symmetric system, which is analysed once.
class AnalysedSystem {
 public:
  AnalysedSystem(const fs::path& folder, int ordering)
      : offsets_(read_array<int>(folder / "offsets")),
        indices_(read_array<int>(folder / "indices")),
        values_(read_array<double>(folder / "values")),
        sides_{read_array<double>(folder / "b"), read_array<double>(folder / "seed")},
        gradient_(values_.size()) {
    cholmod_start(&common_);
    common_.nmethods = 1;
    common_.method[0].ordering = ordering;
    common_.supernodal = CHOLMOD_SUPERNODAL;
    matrix_.nrow = matrix_.ncol = offsets_.size() - 1;
    matrix_.nzmax = values_.size();
    matrix_.p = offsets_.data();
    matrix_.i = indices_.data();
    matrix_.x = values_.data();
    matrix_.stype = 1;  // The upper triangle takes CHOLMOD one transposition, and the lower two.
    matrix_.xtype = CHOLMOD_REAL;
    matrix_.sorted = matrix_.packed = 1;
    factor_ = cholmod_analyze(&matrix_, &common_);
  }

  /// The factors, a solve, its adjoint, and the gradient on the pattern.
  void step() {
    cholmod_factorize(&matrix_, factor_, &common_);
    for (int k = 0; k < 2; ++k) {
      cholmod_dense b{};
      b.nrow = b.nzmax = b.d = matrix_.nrow;
      b.ncol = 1;
      b.x = sides_[k].data();
      b.xtype = CHOLMOD_REAL;
      cholmod_solve2(CHOLMOD_A, factor_, &b, nullptr, &solutions_[k], nullptr, &space_[0],
                     &space_[1], &common_);
    }
    if (common_.status != CHOLMOD_OK) std::exit(1);
    const auto* x = static_cast<const double*>(solutions_[0]->x);
    const auto* adjoint = static_cast<const double*>(solutions_[1]->x);
    for (std::size_t row = 0; row < matrix_.nrow; ++row) {
      for (int k = offsets_[row]; k < offsets_[row + 1]; ++k)
        gradient_[k] = -adjoint[row] * x[indices_[k]];
    }
  }

  void write_results(const fs::path& folder) const {
    write_array(folder / "result_x",
                std::span(static_cast<const double*>(solutions_[0]->x), matrix_.nrow));
    write_array<double>(folder / "result_da", gradient_);
  }

 private:
  std::vector<int> offsets_;
  std::vector<int> indices_;
  std::vector<double> values_;
  std::array<std::vector<double>, 2> sides_;
  std::vector<double> gradient_;
  cholmod_common common_{};
  cholmod_sparse matrix_{};
  cholmod_factor* factor_ = nullptr;
  std::array<cholmod_dense*, 2> solutions_{};
  std::array<cholmod_dense*, 2> space_{};
};

void serve() {
  using Clock = std::chrono::steady_clock;
  std::optional<AnalysedSystem> system;
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = nlohmann::json::parse(line);
    if (!system) {
      const fs::path folder = request["folder"].get<std::string>();
      system.emplace(folder, request["method"] == "metis" ? CHOLMOD_METIS : CHOLMOD_AMD);
      system->step();
      system->write_results(folder);
    }
    double shortest = INFINITY;
    for (double spent = 0; spent <= request["budget"].get<double>();) {
      const auto begun = Clock::now();
      system->step();
      const double seconds = std::chrono::duration<double>(Clock::now() - begun).count();
      shortest = std::min(shortest, seconds);
      spent += seconds;
    }
    std::cout << shortest << '\n' << std::flush;
  }
}

}  // namespace

int main() {
  try {
    serve();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
