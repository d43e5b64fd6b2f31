#pragma once

#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {

/// Serial loops that can be checked by eye. Floating sums are taken in double.
class ReferenceBackend : public Backend {
 public:
  void* allocate(Int bytes) override;
  void release(void* data, Int bytes) noexcept override;
  void upload(const void* host, void* device, Int bytes) override;
  void download(const void* device, void* host, Int bytes) override;

  void copy(const View& in, const View& out) override;
  void fill(Scalar value, const View& out) override;
  void unary(UnaryOp op, const View& in, const View& out) override;
  void binary(BinaryOp op, const View& a, const View& b, const View& out) override;
  void compare(CompareOp op, const View& a, const View& b, const View& out) override;
  void where(const View& condition, const View& a, const View& b, const View& out) override;

  void reduce(ReduceOp op, const View& in, const View& out) override;
  void arg_reduce(ReduceOp op, const View& in, const View& out) override;
  void softmax(bool log, const View& in, const View& out) override;

  void gemm(const View& a, const View& b, const View& out) override;
  void spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) override;
  void sddmm(const CompressedRows& pattern, const View& u, const View& v, const View& out) override;
  void spmm_backward(const SparseMatrix& a, const View& x, const View& dy, const View& dvalues,
                     const View& dx) override;
  void block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue, const View& y,
                  Tuning tuning) override;
  void block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning) override;

  bool two_of_four_mm(const TwoOfFourProduct& product) override;
  bool two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                         const View& out) override;

  void unfold(const Patches& patches, const View& images, Int first, const View& panel) override;
  void fold(const Patches& patches, const View& panel, Int first, const View& images) override;
  void gather(const View& in, const View& index, const View& out) override;
  void scatter(const View& in, const View& index, const View& out) override;
  void segment_extreme(ReduceOp op, const View& in, const View& offsets, const View& order,
                       const View& out) override;
  void segment_sum(const View& in, const View& offsets, const View& order,
                   const View& out) override;

  void iota(const View& out) override;
  void sort(const View& keys, const View& sorted, const View& order) override;
  void cumsum(const View& in, const View& out) override;
  void lower_bound(const View& sorted, const View& needles, const View& out) override;
  void nonzero(const View& mask, const View& out) override;
  void top_k(const View& scores, const View& out) override;

  void random(Distribution distribution, RandomKey key, const View& out) override;
  void sgd_step(const SgdStep& step, const View& values, const void* grad, void* velocity) override;
  void adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,
                 void* square, const std::int32_t* born) override;
};

}  // namespace sievegrad::detail
