// The plans of sparse products, which are built on the GPU and cached with the pattern. A
// transposed SpMM runs the usual kernels on the transposed pattern.

#include <bit>

#include "elements.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

struct EntryRows {
  DeviceArray rows;
};

/// out[i] = the count of `sorted` below i + shift, less shift.
__global__ void invert_kernel(Elements sorted, Int size, Int shift, Elements out, Int count) {
  const Int i = thread_number();
  if (i < count) out.store(i, count_below(sorted, size, i + shift) - shift);
}

DeviceArray rows_of_entries(Gpu& gpu, const CompressedRows& pattern) {
  DeviceArray rows(gpu, pattern.index_dtype, pattern.stored);
  launch(gpu, invert_kernel, threads_for(pattern.stored),
         Elements(pattern.offsets, pattern.index_dtype), pattern.rows, 1, rows.view(),
         pattern.stored);
  return rows;
}

/// A stable sort by column leaves each column's rows ascending.
TransposedPlan transpose(Gpu& gpu, const CompressedRows& pattern) {
  const DType dtype = pattern.index_dtype;
  const Int stored = pattern.stored;
  TransposedPlan plan{{gpu, dtype, pattern.columns + 1}, {gpu, dtype, stored}, {}};
  if (stored == 0) {
    gpu.fill(0, plan.offsets.view());
    return plan;
  }
  const DeviceArray columns(gpu, int64, stored);
  const DeviceArray order(gpu, int64, stored);
  gpu.sort_low_bits(converted(gpu, contiguous_view(pattern.indices, dtype, stored), int64).view(),
                    std::bit_width(static_cast<std::uint64_t>(pattern.columns)), columns.view(),
                    order.view());
  launch(gpu, invert_kernel, threads_for(pattern.columns + 1), columns.view(), stored, 0,
         plan.offsets.view(), pattern.columns + 1);
  gpu.gather(contiguous_view(rows_of_entries(gpu, pattern).data(), dtype, {1, stored, 1}),
             order.view(), contiguous_view(plan.indices.data(), dtype, {1, stored, 1}));
  plan.sources = converted(gpu, order.view(), dtype);
  return plan;
}

}  // namespace

const View& entry_rows(Gpu& gpu, const CompressedRows& pattern) {
  const auto build = [&] { return EntryRows{rows_of_entries(gpu, pattern)}; };
  return pattern.plans->get<EntryRows>(0, build).rows.view();
}

const TransposedPlan& transposed_plan(Gpu& gpu, const CompressedRows& pattern) {
  return pattern.plans->get<TransposedPlan>(0, [&] { return transpose(gpu, pattern); });
}

ByRows::ByRows(Gpu& gpu, const SparseMatrix& a, DType dtype)
    : pattern(a.pattern), values(a.values) {
  if (!a.transposed) return;
  const TransposedPlan& plan = transposed_plan(gpu, a.pattern);
  std::swap(pattern.rows, pattern.columns);
  pattern.offsets = plan.offsets.data();
  pattern.indices = plan.indices.data();
  pattern.plans = nullptr;
  if (pattern.stored == 0) return;
  reordered_ = DeviceArray(gpu, dtype, {1, pattern.stored, 1});
  gpu.gather(contiguous_view(a.values, dtype, reordered_.view().shape), plan.sources.view(),
             reordered_.view());
  values = reordered_.data();
  sources = plan.sources.data();
}

}  // namespace sievegrad::detail::gpu
