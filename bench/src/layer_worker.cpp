// Times layer steps on request. workers.py describes the protocol.

#include <chrono>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "array_files.h"
#include "layer_step.h"

namespace sievegrad::bench {
namespace {

namespace fs = std::filesystem;

Layer read_layer(const fs::path& folder) {
  const auto sizes = read_array<std::int32_t>(folder / "sizes");
  return {sizes.at(0),
          sizes.at(1),
          sizes.at(2),
          read_array<float>(folder / "x"),
          read_array<float>(folder / "dy"),
          read_array<float>(folder / "w"),
          read_array<std::int32_t>(folder / "offsets"),
          read_array<std::int32_t>(folder / "indices"),
          read_array<float>(folder / "values")};
}

std::unique_ptr<LayerStep> make_step(const std::string& method, const Layer& layer) {
  if (method == "sievegrad sparse") return sievegrad_step(layer, sparse_csr);
  if (method == "sievegrad coo") return sievegrad_step(layer, sparse_coo);
  if (method == "sievegrad csc") return sievegrad_step(layer, sparse_csc);
  if (const std::string bsr = "sievegrad bsr "; method.starts_with(bsr)) {
    return sievegrad_step(layer, sparse_bsr, std::stoi(method.substr(bsr.size())));
  }
  if (method == "sievegrad 2:4") return sievegrad_step(layer, sparse_semi_structured);
  if (method == "sievegrad dense") return sievegrad_step(layer, strided);
  if (method == "sievegrad stack") return sievegrad_stack(layer);
  if (method == "sievegrad spmv") return sievegrad_spmv(layer);
  if (method == "sievegrad spmm") return sievegrad_spmm(layer);
  if (method == "eigen spmv") return eigen_spmv(layer);
  if (method == "eigen spmm") return eigen_spmm(layer);
  if (method == "eigen sparse") return csr_step(layer, eigen_csr_product);
#ifdef __x86_64__
  if (method == "mkl sparse") return csr_step(layer, mkl_csr_product);
  if (method == "mkl spmm") return csr_spmm(layer, mkl_csr_product);
#endif
  const std::map<std::string, Prepare> libraries{{"eigen dense", eigen_gemm},
                                                 {"onednn matmul", onednn_matmul},
                                                 {"onednn sgemm", onednn_sgemm},
                                                 {"openblas", openblas_sgemm}};
  return dense_step(layer, libraries.at(method));
}

double fastest_run(LayerStep& step, double budget) {
  using Clock = std::chrono::steady_clock;
  double best = HUGE_VAL;
  double spent = 0;
  for (int runs = 0; runs < 2 || spent < budget; ++runs) {
    const Clock::time_point start = Clock::now();
    step.run();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

void serve() {
  std::map<fs::path, Layer> layers;
  std::map<std::pair<std::string, fs::path>, std::unique_ptr<LayerStep>> steps;
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = nlohmann::json::parse(line);
    const std::string method = request.at("method");
    const fs::path folder = request.at("folder").get<std::string>();
    if (!layers.contains(folder)) layers[folder] = read_layer(folder);
    std::unique_ptr<LayerStep>& step = steps[{method, folder}];
    if (!step) {
      step = make_step(method, layers[folder]);
      fastest_run(*step, 0);
      const StepResults results = step->results();
      write_array<float>(folder / "result_y", results.y);
      write_array<float>(folder / "result_dx", results.dx);
      write_array<float>(folder / "result_dw", results.dw);
    }
    std::cout << fastest_run(*step, request.at("budget")) << std::endl;
  }
}

}  // namespace
}  // namespace sievegrad::bench

int main() try { sievegrad::bench::serve(); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
