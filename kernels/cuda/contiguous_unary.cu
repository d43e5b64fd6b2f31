#include <sievegrad/kernels/detail/unary_math.h>

#include "contiguous_map.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <auto Op>
struct UnaryValue {
  static constexpr int inputs = 1;
  static __device__ float of(float x, float, bool, float p, float q) {
    return math::Formulas<Op>::value(x, p, q);
  }
};

template <auto Op>
struct UnaryGradient {
  static constexpr int inputs = 2;
  static __device__ float of(float dy, float read, bool, float p, float q) {
    return math::Formulas<Op>::gradient(dy, read, p, q);
  }
};

std::optional<MapJob> with_parameters(std::optional<MapJob> job, UnaryFunction f) {
  if (job) {
    job->p = static_cast<float>(f.p);
    job->q = static_cast<float>(f.q);
  }
  return job;
}

}  // namespace

bool contiguous_unary(Gpu& gpu, UnaryFunction f, const View& in, const View& out) {
  return launch_operation<UnaryValue, unary_op_count>(
      gpu, f.op, out.dtype, with_parameters(map_job(out.dtype, out, in), f));
}

bool contiguous_unary_gradient(Gpu& gpu, UnaryFunction f, const View& dy, const View& read,
                               const View& out) {
  return launch_operation<UnaryGradient, unary_op_count>(
      gpu, f.op, out.dtype, with_parameters(map_job(out.dtype, out, dy, read), f));
}

}  // namespace sievegrad::detail::gpu
