#include "gpu_peers.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <stdexcept>

namespace sievegrad::bench {
namespace {

constexpr float one = 1;
constexpr float zero = 0;
constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseOperation_t transposed = CUSPARSE_OPERATION_TRANSPOSE;

/// In all three libraries, 0 is success.
void check(int status, int line = __builtin_LINE()) {
  if (status == 0) return;
  throw std::runtime_error("NVIDIA's library returned status " + std::to_string(status) +
                           " at gpu_peers.cpp:" + std::to_string(line));
}

using Memory = std::shared_ptr<void>;

Memory allocate(std::size_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes));
  return {data, cudaFree};
}

template <class T>
Memory upload(const std::vector<T>& host) {
  Memory memory = allocate(host.size() * sizeof(T));
  check(cudaMemcpy(memory.get(), host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

std::vector<float> download(const Memory& memory, std::size_t count) {
  std::vector<float> host(count);
  check(cudaMemcpy(host.data(), memory.get(), count * sizeof(float), cudaMemcpyDeviceToHost));
  return host;
}

struct Csr {
  Memory offsets, indices, values;
};

class Cusparse {
 public:
  explicit Cusparse(const LayerData& data) : data_(data) { check(cusparseCreate(&handle_)); }
  Cusparse(const Cusparse&) = delete;
  Cusparse& operator=(const Cusparse&) = delete;
  ~Cusparse() { cusparseDestroy(handle_); }

  Csr upload_weight() const {
    return {upload(data_.offsets), upload(data_.indices), upload(data_.values)};
  }

  Csr transpose(const Csr& a) const {
    Csr out = upload_weight();
    const auto call = [&](auto function, auto* last) {
      check(function(handle_, data_.features, data_.features, data_.values.size(), a.values.get(),
                     static_cast<int*>(a.offsets.get()), static_cast<int*>(a.indices.get()),
                     out.values.get(), static_cast<int*>(out.offsets.get()),
                     static_cast<int*>(out.indices.get()), CUDA_R_32F, CUSPARSE_ACTION_NUMERIC,
                     CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1, last));
    };
    std::size_t bytes = 0;
    call(cusparseCsr2cscEx2_bufferSize, &bytes);
    call(cusparseCsr2cscEx2, allocate(bytes).get());
    return out;
  }

  /// The last candidate is column-major, so `out` is left holding the layer's own result.
  PeerTiming spmm(const Csr& a, const Memory& in, const Memory& out) const {
    PeerTiming best{std::numeric_limits<double>::infinity()};
    for (const cusparseOrder_t order : {CUSPARSE_ORDER_ROW, CUSPARSE_ORDER_COL}) {
      for (const auto& [algorithm, name] : {std::pair{CUSPARSE_SPMM_CSR_ALG3, "CSR_ALG3"},
                                            {CUSPARSE_SPMM_CSR_ALG2, "CSR_ALG2"},
                                            {CUSPARSE_SPMM_CSR_ALG1, "CSR_ALG1"}}) {
        const auto matrix = sparse(a);
        const auto b = dense(in, order);
        const auto c = dense(out, order);
        const auto call = [&, chosen = algorithm](auto function, auto* last) {
          check(function(handle_, plain, plain, &one, matrix.get(), b.get(), &zero, c.get(),
                         CUDA_R_32F, chosen, last));
        };
        consider(best, std::string(name) + " " + name_of(order),
                 time(call, cusparseSpMM_bufferSize, cusparseSpMM_preprocess, cusparseSpMM));
      }
    }
    return best;
  }

  PeerTiming sddmm(const Memory& u, const Memory& v, const Csr& out) const {
    PeerTiming best{std::numeric_limits<double>::infinity()};
    for (const cusparseOrder_t left : {CUSPARSE_ORDER_ROW, CUSPARSE_ORDER_COL}) {
      for (const cusparseOrder_t right : {CUSPARSE_ORDER_ROW, CUSPARSE_ORDER_COL}) {
        const auto a = dense(u, left);
        const auto b = dense(v, right);
        const auto matrix = sparse(out);
        const auto call = [&](auto function, auto* last) {
          check(function(handle_, plain, transposed, &one, a.get(), b.get(), &zero, matrix.get(),
                         CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last));
        };
        consider(best, name_of(left) + " by " + name_of(right),
                 time(call, cusparseSDDMM_bufferSize, cusparseSDDMM_preprocess, cusparseSDDMM));
      }
    }
    return best;
  }

 private:
  static std::string name_of(cusparseOrder_t order) {
    return order == CUSPARSE_ORDER_ROW ? "feature-major" : "batch-major";
  }

  static void consider(PeerTiming& best, const std::string& name, double milliseconds) {
    if (milliseconds < best.milliseconds) best = {milliseconds, name};
  }

  static double time(const auto& call, auto buffer_size, auto preprocess, auto compute) {
    std::size_t bytes = 0;
    call(buffer_size, &bytes);
    const Memory buffer = allocate(bytes + 16);
    call(preprocess, buffer.get());
    return gpu_milliseconds([&] { call(compute, buffer.get()); });
  }

  std::shared_ptr<cusparseSpMatDescr> sparse(const Csr& a) const {
    cusparseSpMatDescr_t matrix = nullptr;
    check(cusparseCreateCsr(&matrix, data_.features, data_.features, data_.values.size(),
                            a.offsets.get(), a.indices.get(), a.values.get(), CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    return {matrix, cusparseDestroySpMat};
  }

  /// [features, batch].
  std::shared_ptr<cusparseDnMatDescr> dense(const Memory& memory, cusparseOrder_t order) const {
    cusparseDnMatDescr_t matrix = nullptr;
    check(cusparseCreateDnMat(&matrix, data_.features, data_.batch,
                              order == CUSPARSE_ORDER_ROW ? data_.batch : data_.features,
                              memory.get(), CUDA_R_32F, order));
    return {matrix, cusparseDestroyDnMat};
  }

  const LayerData& data_;
  cusparseHandle_t handle_ = nullptr;
};

}  // namespace

double gpu_milliseconds(const std::function<void()>& step) {
  constexpr int steps_per_sample = 3;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  step();
  std::array<float, 5> samples{};
  for (float& sample : samples) {
    check(cudaEventRecord(start));
    for (int i = 0; i < steps_per_sample; ++i) step();
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&sample, start, stop));
  }
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2] / steps_per_sample;
}

PeerTiming time_cusparse(const LayerData& data, LayerResults& results) {
  const Cusparse library(data);
  const Csr weight = library.upload_weight();
  const Memory x = upload(data.x);
  const Memory dy = upload(data.dy);
  const Memory out = upload(data.x);
  const PeerTiming forward = library.spmm(weight, x, out);
  results.y = download(out, data.x.size());
  const PeerTiming backward = library.spmm(library.transpose(weight), dy, out);
  results.dx = download(out, data.x.size());
  const PeerTiming sampled = library.sddmm(dy, x, weight);
  results.dvalues = download(weight.values, data.values.size());
  const auto describe = [](const PeerTiming& part) {
    return part.choices + " " + std::to_string(static_cast<int>(part.milliseconds * 1000)) + " us";
  };
  return {forward.milliseconds + backward.milliseconds + sampled.milliseconds,
          "y: " + describe(forward) + "; dx: " + describe(backward) + "; dW: " + describe(sampled)};
}

double time_cublas(const LayerData& data, bool tf32) {
  const int features = static_cast<int>(data.features);
  const int batch = static_cast<int>(data.batch);
  std::vector<float> dense(data.features * data.features);
  for (std::int64_t row = 0; row < data.features; ++row) {
    for (int k = data.offsets[row]; k < data.offsets[row + 1]; ++k) {
      dense[row * data.features + data.indices[k]] = data.values[k];
    }
  }
  const Memory weight = upload(dense);
  const Memory dweight = upload(dense);
  const Memory x = upload(data.x);
  const Memory dy = upload(data.dy);
  const Memory out = upload(data.x);
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle));
  check(cublasSetMathMode(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
  const auto gemm = [&](cublasOperation_t a_op, cublasOperation_t b_op, int n, int k,
                        const Memory& a, const Memory& b, const Memory& c) {
    check(cublasSgemm(handle, a_op, b_op, features, n, k, &one, static_cast<float*>(a.get()),
                      features, static_cast<float*>(b.get()), features, &zero,
                      static_cast<float*>(c.get()), features));
  };
  const double milliseconds = gpu_milliseconds([&] {
    gemm(CUBLAS_OP_T, CUBLAS_OP_N, batch, features, weight, x, out);
    gemm(CUBLAS_OP_N, CUBLAS_OP_N, batch, features, weight, dy, out);
    gemm(CUBLAS_OP_N, CUBLAS_OP_T, features, batch, x, dy, dweight);
  });
  check(cublasDestroy(handle));
  return milliseconds;
}

}  // namespace sievegrad::bench
