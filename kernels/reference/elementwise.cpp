#include <sievegrad/kernels/detail/optimizer_math.h>
#include <sievegrad/kernels/detail/random_math.h>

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

}  // namespace

void ReferenceBackend::copy(const View& in, const View& out) {
  with_type(in.dtype, [&]<class From>(From) {
    with_type(out.dtype, [&]<class To>(To) {
      generate<To>(out, [&](Int i) { return widen(element<From>(in, i)); });
    });
  });
}

void ReferenceBackend::fill(Scalar value, const View& out) {
  with_type(out.dtype, [&]<class T>(T) {
    if (value.dtype() == float64) return generate<T>(out, [&](Int) { return value.to_double(); });
    generate<T>(out, [&](Int) { return value.to<Int>(); });
  });
}

void ReferenceBackend::unary(UnaryOp op, const View& in, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    generate<T>(out, [&](Int i) { return math::unary(op, widen(element<T>(in, i))); });
  });
}

void ReferenceBackend::binary(BinaryOp op, const View& a, const View& b, const View& out) {
  with_type(a.dtype, [&]<class T>(T) {
    generate<T>(out, [&](Int i) {
      return math::binary(op, widen(element<T>(a, i)), widen(element<T>(b, i)));
    });
  });
}

void ReferenceBackend::compare(CompareOp op, const View& a, const View& b, const View& out) {
  with_type(a.dtype, [&]<class T>(T) {
    generate<bool>(out, [&](Int i) {
      return math::compare(op, widen(element<T>(a, i)), widen(element<T>(b, i)));
    });
  });
}

void ReferenceBackend::where(const View& condition, const View& a, const View& b, const View& out) {
  with_type(a.dtype, [&]<class T>(T) {
    generate<T>(out,
                [&](Int i) { return widen(element<T>(element<bool>(condition, i) ? a : b, i)); });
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
                                 void* mean, void* square, const std::int32_t* born) {
  with_floating_type(values.dtype, [&]<class T>(T) {
    using C = Computed<T>;
    generate<T>(values, [&](Int i) {
      const Int age = step.step - (born == nullptr ? 0 : born[i]);
      return math::adam_update(step, widen(values.as<T>()[i]),
                               widen(static_cast<const T*>(grad)[i]), static_cast<C*>(mean)[i],
                               static_cast<C*>(square)[i],
                               C(math::bias_correction(std::log(step.beta1), age)),
                               C(math::bias_correction(std::log(step.beta2), age)));
    });
  });
}

}  // namespace sievegrad::detail
