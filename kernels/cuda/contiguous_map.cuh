#pragma once

// The kernel behind contiguous_maps.h. It has no loop: a thread takes one vector.

#include <sievegrad/kernels/detail/loop_nest.h>

#include <optional>
#include <utility>

#include "contiguous_maps.h"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {

struct MapInput {
  template <class T, int Count>
  __device__ __forceinline__ void load(unsigned first, unsigned count,
                                       float (&items)[Count]) const {
    const auto* typed = static_cast<const T*>(data);
    if (period == 1) {
      const float only = typed == nullptr ? number : static_cast<float>(*typed);
      for (float& item : items) item = only;
    } else {
      load_items(typed + (period == 0 ? first : first % period), count - first, items);
    }
  }

  const void* data = nullptr;
  unsigned period = 1;  ///< After so many elements the input repeats, or 0 for never.
  float number = 0;
};

struct MapJob {
  void* out;
  unsigned count;
  MapInput a{}, b{}, condition{};
  float p = 0;  ///< The parameters of a unary function.
  float q = 0;
};

/// The elements that a thread takes.
template <class In, class Out>
inline constexpr int map_items = sizeof(In) == 2 || sizeof(Out) == 2 ? 8 : 4;

/// A Formula has a count of `inputs`, and `of(a, b, condition, p, q)`.
template <class Formula, class In, class Out>
__global__ void contiguous_map_kernel(MapJob job) {
  constexpr int count = map_items<In, Out>;
  const unsigned first = (blockIdx.x * block_threads + threadIdx.x) * count;
  if (first >= job.count) return;
  float a[count];
  float b[count] = {};
  float condition[count] = {};
  job.a.load<In>(first, job.count, a);
  if constexpr (Formula::inputs > 1) job.b.load<In>(first, job.count, b);
  if constexpr (Formula::inputs > 2) job.condition.load<bool>(first, job.count, condition);
#pragma unroll
  for (int i = 0; i < count; ++i) a[i] = Formula::of(a[i], b[i], condition[i] != 0, job.p, job.q);
  store_items(a, static_cast<Out*>(job.out) + first, job.count - first);
}

template <class Formula, class In, class Out = In>
void launch_map(Gpu& gpu, const MapJob& job) {
  launch(gpu, contiguous_map_kernel<Formula, In, Out>,
         threads_for(ceil_div(job.count, map_items<In, Out>)), job);
}

/// Unset unless the views `a` and `b` have `dtype`, and all lie as the kernel needs.
inline std::optional<MapJob> map_job(DType dtype, const View& out, ViewOrNumber a,
                                     ViewOrNumber b = Scalar(0),
                                     ViewOrNumber condition = Scalar(0)) {
  const std::array given{a, b, condition};
  const auto view_of = [&](ViewOrNumber x) { return x.view != nullptr ? x.view : &out; };
  const LoopNest<4> nest({&out, view_of(a), view_of(b), view_of(condition)});
  const Int width = nest.sizes.back();
  const bool has_rows = nest.sizes.size() == 2;
  if ((dtype != float32 && !is_half(dtype)) || out.numel() > INT32_MAX || nest.sizes.size() > 2 ||
      nest.strides[0].back() != 1 || (has_rows && nest.strides[0][0] != width)) {
    return {};
  }
  std::array<MapInput, 3> inputs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].view == nullptr) {
      inputs[i].number = static_cast<float>(given[i].number.to_double());
      continue;
    }
    if (i < 2 && given[i].view->dtype != dtype) return {};
    const Shape& strides = nest.strides[i + 1];
    inputs[i].data = given[i].view->data;
    if (strides == nest.strides[0]) {
      inputs[i].period = 0;
    } else if (has_rows && strides == Shape{0, 1} && width % 8 == 0) {
      inputs[i].period = static_cast<unsigned>(width);
    } else if (strides[0] != 0 || strides.back() != 0) {
      return {};
    }
  }
  return MapJob{out.data, static_cast<unsigned>(out.numel()), inputs[0], inputs[1], inputs[2]};
}

template <class Body>
void with_mapped_type(DType dtype, const Body& body) {
  if (dtype == float16) return body(__half{});
  if (dtype == bfloat16) return body(__nv_bfloat16{});
  body(float{});
}

template <template <auto> class Formula, class T, class Op, int... Code>
void launch_one_of(Gpu& gpu, Op op, const MapJob& job, std::integer_sequence<int, Code...>) {
  using Out = std::conditional_t<std::is_same_v<Op, CompareOp>, bool, T>;
  using Launcher = void (*)(Gpu&, const MapJob&);
  const Launcher launchers[]{launch_map<Formula<static_cast<Op>(Code)>, T, Out>...};
  launchers[static_cast<int>(op)](gpu, job);
}

/// Launches `Formula<op>`, for an `op` among `Count` codes. Comparisons give bools.
template <template <auto> class Formula, int Count, class Op>
bool launch_operation(Gpu& gpu, Op op, DType dtype, const std::optional<MapJob>& job) {
  if (!job) return false;
  with_mapped_type(dtype, [&]<class T>(T) {
    launch_one_of<Formula, T>(gpu, op, *job, std::make_integer_sequence<int, Count>());
  });
  return true;
}

}  // namespace sievegrad::detail::gpu
