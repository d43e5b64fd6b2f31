#include <sievegrad/kernels/detail/optimizer_math.h>
#include <sievegrad/kernels/detail/random_math.h>
#include <sievegrad/kernels/detail/unary_math.h>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

template <class T, class Formula>
void generate(const View& out, const Formula& formula) {
  for (Int i = 0, count = out.numel(); i < count; ++i) element<T>(out, i) = narrow<T>(formula(i));
}

template <class T>
void draw(Distribution distribution, RandomKey key, const View& out) {
  constexpr int size = math::random_block_size<T>;
  std::array<T, size> block{};
  generate<T>(out, [&](Int i) {
    if (i % size == 0) math::random_block(distribution, key, i / size, block.data());
    return block[i % size];
  });
}

/// The i-th element of an input, in the type `C` that it is computed in.
template <class C>
C input_at(ViewOrNumber x, Int i) {
  if (x.view == nullptr) return narrow<C>(x.number);
  C value{};
  with_type(x.view->dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<Computed<T>, C>) value = widen(element<T>(*x.view, i));
  });
  return value;
}

/// out = formula(a, b), in the type in which `dtype` is computed.
template <class Formula>
void map_elements(DType dtype, ViewOrNumber a, ViewOrNumber b, const View& out,
                  const Formula& formula) {
  for (Int i = 0, count = out.numel(); i < count; ++i) {
    Scalar result;
    with_type(dtype, [&]<class T>(T) {
      result = formula(input_at<Computed<T>>(a, i), input_at<Computed<T>>(b, i));
    });
    set_element(out, i, result);
  }
}

}  // namespace

void ReferenceBackend::copy(const View& in, const View& out) {
  with_type(in.dtype, [&]<class From>(From) {
    with_type(out.dtype, [&]<class To>(To) {
      generate<To>(out, [&](Int i) { return widen(element<From>(in, i)); });
    });
  });
}

void ReferenceBackend::fill(Scalar value, const View& out) {
  with_type(out.dtype, [&]<class T>(T) { generate<T>(out, [&](Int) { return value; }); });
}

void ReferenceBackend::unary(UnaryFunction f, const View& in, const View& out) {
  map_elements(in.dtype, in, in, out, [&]<class C>(C x, C) {
    return math::unary(f.op, x, math::convert<C>(f.p), math::convert<C>(f.q));
  });
}

void ReferenceBackend::unary_gradient(UnaryFunction f, const View& dy, const View& read,
                                      const View& out) {
  map_elements(out.dtype, dy, read, out, [&]<class C>(C seed, C x) {
    if constexpr (std::is_floating_point_v<C>)
      seed = math::unary_gradient(f.op, seed, x, C(f.p), C(f.q));
    return seed;
  });
}

void ReferenceBackend::binary(BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  map_elements(out.dtype, a, b, out, [&](auto x, auto y) { return math::binary(op, x, y); });
}

void ReferenceBackend::compare(CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  map_elements((a.view != nullptr ? a : b).view->dtype, a, b, out,
               [&](auto x, auto y) { return math::compare(op, x, y); });
}

void ReferenceBackend::where(const View& condition, ViewOrNumber a, ViewOrNumber b,
                             const View& out) {
  with_type(out.dtype, [&]<class T>(T) {
    generate<T>(
        out, [&](Int i) { return input_at<Computed<T>>(element<bool>(condition, i) ? a : b, i); });
  });
}

void ReferenceBackend::random(Distribution distribution, RandomKey key, const View& out) {
  if (out.dtype == float32) return draw<float>(distribution, key, out);
  if (out.dtype == float64) return draw<double>(distribution, key, out);
  draw<Int>(distribution, key, out);
}

void ReferenceBackend::sgd_step(const SgdStep& step, const View& values, const void* grad,
                                void* velocity) {
  with_floating_type(values.dtype, [&]<class T>(T) {
    auto* state = static_cast<Computed<T>*>(velocity);
    generate<T>(values, [&](Int i) {
      return math::sgd_update(step, widen(values.as<T>()[i]), widen(static_cast<const T*>(grad)[i]),
                              state == nullptr ? nullptr : state + i);
    });
  });
}

void ReferenceBackend::adam_step(const AdamStep& step, const View& values, const void* grad,
                                 void* mean, void* square, const std::int32_t* growth_steps) {
  with_floating_type(values.dtype, [&]<class T>(T) {
    using C = Computed<T>;
    generate<T>(values, [&](Int i) {
      const Int age = step.step - (growth_steps == nullptr ? 0 : growth_steps[i]);
      return math::adam_update(step, widen(values.as<T>()[i]),
                               widen(static_cast<const T*>(grad)[i]), static_cast<C*>(mean)[i],
                               static_cast<C*>(square)[i],
                               C(math::bias_correction(std::log(step.beta1), age)),
                               C(math::bias_correction(std::log(step.beta2), age)));
    });
  });
}

}  // namespace sievegrad::detail
