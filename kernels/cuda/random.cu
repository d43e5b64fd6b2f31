// Random numbers and dropout, by the formulas that every device shares.

#include <sievegrad/kernels/detail/random_math.h>

#include "counters.cuh"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class T>
__global__ void random_kernel(Counter* stream, Distribution distribution, T* out, Int count) {
  constexpr int size = math::random_block_size<T>;
  if (const Int block = thread_number(); block * size < count) {
    T drawn[size];
    math::random_block(distribution, key_in(stream), block, drawn);
    store_items(drawn, out + block * size, count - block * size);
  }
  advance(stream);
}

/// Whole blocks of random numbers, and at least 16 bytes.
template <class T>
constexpr int dropout_items = sizeof(T) == 2 ? 8 : 4;

/// Without a `stream`, it reads `kept`.
template <class T>
__global__ void dropout_kernel(Counter* stream, float p, Computed<T> scale, const T* in, bool* kept,
                               T* out, Int count) {
  constexpr int size = dropout_items<T>;
  if (const Int first = thread_number() * size; first < count) {
    Computed<T> items[size];
    load_items(in + first, count - first, items);
    float flags[size];
    if (stream != nullptr) {
#pragma unroll
      for (int i = 0; i < size; i += 4) {
        math::random_block(Distribution::Uniform, key_in(stream), (first + i) / 4, flags + i);
      }
      for (float& flag : flags) flag = flag >= p ? 1 : 0;
      store_items(flags, kept + first, count - first);
    } else {
      load_items(kept + first, count - first, flags);
    }
    for (int i = 0; i < size; ++i) items[i] = flags[i] != 0 ? items[i] * scale : 0;
    store_items(items, out + first, count - first);
  }
  if (stream != nullptr) advance(stream);
}

}  // namespace

void Gpu::random(Distribution distribution, RandomKey key, const View& out) {
  with_computed_type(out.dtype, [&]<class T>(T) {
    launch_drawing(*this, key, random_kernel<T>,
                   threads_for(ceil_div(out.numel(), math::random_block_size<T>)), distribution,
                   out.as<T>(), out.numel());
  });
}

void Gpu::dropout(const Dropout& job, const View& in, bool* kept, const View& out) {
  const Int count = in.numel();
  const auto p = static_cast<float>(job.p);
  with_floating_type(in.dtype, [&]<class T>(T) {
    const Grid grid = threads_for(ceil_div(count, dropout_items<T>));
    const auto scale = static_cast<Computed<T>>(math::kept_scale(job.p));
    if (job.key) {
      return launch_drawing(*this, *job.key, dropout_kernel<T>, grid, p, scale, in.as<T>(), kept,
                            out.as<T>(), count);
    }
    launch(*this, dropout_kernel<T>, grid, nullptr, p, scale, in.as<T>(), kept, out.as<T>(), count);
  });
}

}  // namespace sievegrad::detail::gpu
