#include "contiguous_map.cuh"

namespace sievegrad::detail::gpu {
namespace {

struct Identity {
  static constexpr int inputs = 1;
  static __device__ float of(float x, float, bool, float, float) { return x; }
};

template <auto Op>
struct Arithmetic {
  static constexpr int inputs = 2;
  static __device__ float of(float a, float b, bool, float, float) {
    return math::binary(Op, a, b);
  }
};

template <auto Op>
struct Comparison {
  static constexpr int inputs = 2;
  static __device__ float of(float a, float b, bool, float, float) {
    return math::compare(Op, a, b) ? 1 : 0;
  }
};

struct Choice {
  static constexpr int inputs = 3;
  static __device__ float of(float a, float b, bool condition, float, float) {
    return condition ? a : b;
  }
};

}  // namespace

bool contiguous_copy(Gpu& gpu, ViewOrNumber in, const View& out) {
  const DType dtype = in.view != nullptr ? in.view->dtype : float32;
  const std::optional<MapJob> job = map_job(dtype, out, in);
  if (!job || (out.dtype != float32 && !is_half(out.dtype))) return false;
  with_mapped_type(dtype, [&]<class In>(In) {
    with_mapped_type(out.dtype, [&]<class Out>(Out) { launch_map<Identity, In, Out>(gpu, *job); });
  });
  return true;
}

bool contiguous_binary(Gpu& gpu, BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  return launch_operation<Arithmetic, binary_op_count>(gpu, op, out.dtype,
                                                       map_job(out.dtype, out, a, b));
}

bool contiguous_compare(Gpu& gpu, CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  const DType dtype = (a.view != nullptr ? a : b).view->dtype;
  return launch_operation<Comparison, compare_op_count>(gpu, op, dtype, map_job(dtype, out, a, b));
}

bool contiguous_where(Gpu& gpu, const View& condition, ViewOrNumber a, ViewOrNumber b,
                      const View& out) {
  const std::optional<MapJob> job = map_job(out.dtype, out, a, b, condition);
  if (job) with_mapped_type(out.dtype, [&]<class T>(T) { launch_map<Choice, T>(gpu, *job); });
  return job.has_value();
}

}  // namespace sievegrad::detail::gpu
