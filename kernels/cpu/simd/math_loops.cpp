// Vector code for the functions of unary_functions.def that are worth it, and for random numbers.

#include <sievegrad/kernels/detail/unary_math.h>

#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/math_loops.cpp"
#include <hwy/foreach_target.h>

#include "exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Vec<T> tanh_of(Vec<T> x) {
  const Vec<T> grown = expm1_of<T>(hn::Mul(hn::Min(hn::Abs(x), splat(T(20))), splat(T(2))));
  const Vec<T> size = hn::Div(grown, hn::Add(grown, splat(T(2))));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::CopySign(size, x));
}

template <class T>
HWY_INLINE Vec<T> sigmoid_of(Vec<T> x) {
  return hn::Div(splat(T(1)), hn::Add(splat(T(1)), exp_of<T>(hn::Neg(x))));
}

/// sigmoid(x), and sigmoid(x) sigmoid(-x) in `bell`, from one exponential that cannot overflow.
template <class T>
HWY_INLINE Vec<T> sigmoid_with_slope(Vec<T> x, Vec<T>& bell) {
  const Vec<T> small = exp_of<T>(hn::Neg(hn::Abs(x)));
  const Vec<T> upper = hn::Div(splat(T(1)), hn::Add(splat(T(1)), small));
  const Vec<T> lower = hn::Mul(small, upper);
  bell = hn::Mul(lower, upper);
  return hn::IfThenElse(hn::Lt(x, splat(T(0))), lower, upper);
}

template <class T, bool Slope>
HWY_INLINE Vec<T> silu_of(Vec<T> x) {
  if (!Slope) return hn::Mul(x, sigmoid_of<T>(x));
  Vec<T> bell;
  const Vec<T> rising = sigmoid_with_slope<T>(x, bell);
  return hn::MulAdd(bell, x, rising);
}

/// With e = exp(x), tanh(ln(1 + e)) is n / (n + 2) for n = e (e + 2). It has rounded to 1 by 20.
template <class T, bool Slope>
HWY_INLINE Vec<T> mish_of(Vec<T> x) {
  const Vec<T> two = splat(T(2));
  const auto is_flat = hn::Gt(x, splat(T(20)));
  const Vec<T> e = exp_of<T>(hn::IfThenElse(is_flat, splat(T(20)), x));
  const Vec<T> n = hn::Mul(e, hn::Add(e, two));
  const Vec<T> whole = hn::Add(n, two);
  const Vec<T> gate = hn::Div(n, whole);
  if (!Slope) return hn::Mul(x, gate);
  const Vec<T> bend = hn::Div(hn::Mul(splat(T(4)), hn::MulAdd(e, e, e)), hn::Mul(whole, whole));
  return hn::MulAdd(x, hn::IfThenZeroElse(is_flat, bend), gate);
}

template <class T, bool Slope>
HWY_INLINE Vec<T> gelu_tanh_of(Vec<T> x) {
  const Vec<T> linear = splat(T(math::gelu_linear));
  const Vec<T> square = hn::Mul(x, x);
  const Vec<T> logit = hn::Mul(x, hn::Add(linear, hn::Mul(splat(T(math::gelu_cubic)), square)));
  if (!Slope) return hn::Mul(x, sigmoid_of<T>(logit));
  Vec<T> bell;
  const Vec<T> rising = sigmoid_with_slope<T>(logit, bell);
  const Vec<T> bounded = hn::Min(square, splat(T(math::gelu_flat_square)));
  return hn::MulAdd(hn::Mul(bell, x), hn::MulAdd(splat(T(3 * math::gelu_cubic)), bounded, linear),
                    rising);
}

template <class T>
HWY_INLINE Vec<T> erf_slope_of(Vec<T> x) {
  return hn::Mul(exp_of<T>(hn::Mul(hn::Neg(x), x)), splat(T(2 * std::numbers::inv_sqrtpi)));
}

/// The normal distribution's tail beyond x >= 0 is exp(-x^2 / 2) t P(2t - 1), with t = 4 / (4 + x).
/// These are Chebyshev fits of P, highest power first, up to where the tail underflows. Their
/// relative errors are 2e-8 and 4e-17.
constexpr std::array<float, 10> float_tail{
    3.13895964e-5, 4.72491299e-5, -0.000391720422, -0.000880243206, 0.0018813506,
    0.0151015464,  0.0466308267,  0.0967841708,    0.151974149,     0.188821285};
constexpr std::array<double, 23> double_tail{
    -2.4133563550571262e-10, -1.8173863697566724e-11, 3.4810059983754275e-9, -3.6446483367591149e-9,
    -1.9095205133726126e-8,  3.8565801341927685e-8,   6.5920621441019063e-8, -2.5495121295337932e-7,
    -1.56283026011967e-7,    1.4797231829408091e-6,   1.7875139898040247e-7, -8.7860452894402432e-6,
    -4.7696663291533936e-7,  5.7773704579844053e-5,   3.3336063504762279e-5, -0.0004077046104725899,
    -0.00086992309056063334, 0.0018850472413982648,   0.015099143722674866,  0.046630464489923541,
    0.09678435018555472,     0.15197416049297294,     0.18882128260393787};

template <class T, std::size_t Count>
HWY_INLINE Vec<T> polynomial(const std::array<T, Count>& coefficients, Vec<T> x) {
  Vec<T> total = splat(coefficients[0]);
  for (std::size_t i = 1; i < Count; ++i) total = hn::MulAdd(total, x, splat(coefficients[i]));
  return total;
}

template <class T, bool Slope>
HWY_INLINE Vec<T> gelu_of(Vec<T> x) {
  const Vec<T> bell = exp_of<T>(hn::Mul(hn::Mul(splat(T(-0.5)), x), x));
  const Vec<T> t = hn::Div(splat(T(4)), hn::Add(splat(T(4)), hn::Abs(x)));
  const Vec<T> centred = hn::MulAdd(t, splat(T(2)), splat(T(-1)));
  Vec<T> tail = hn::Mul(bell, t);
  if constexpr (sizeof(T) == 4) {
    tail = hn::Mul(tail, polynomial(float_tail, centred));
  } else {
    tail = hn::Mul(tail, polynomial(double_tail, centred));
  }
  const Vec<T> cdf = hn::IfThenElse(hn::Lt(x, splat(T(0))), tail, hn::Sub(splat(T(1)), tail));
  if (!Slope) return hn::Mul(x, cdf);
  return hn::MulAdd(hn::Mul(x, splat(T(math::normal_peak))), bell, cdf);
}

template <class T, Vec<T> (*Formula)(Vec<T>)>
void map_vectors(void* const* operands, Int count) {
  auto* out = static_cast<T*>(operands[0]);
  const auto* in = static_cast<const T*>(operands[1]);
  for (Int i = 0; i < count; i += lanes<T>) {
    store_up_to(count - i, Formula(load_up_to(count - i, in + i)), out + i);
  }
}

template <class T, Vec<T> (*Slope)(Vec<T>)>
void map_gradients(void* const* operands, Int count) {
  auto* out = static_cast<T*>(operands[0]);
  const auto* dy = static_cast<const T*>(operands[1]);
  const auto* x = static_cast<const T*>(operands[2]);
  for (Int i = 0; i < count; i += lanes<T>) {
    const Vec<T> slope = Slope(load_up_to(count - i, x + i));
    store_up_to(count - i, hn::Mul(load_up_to(count - i, dy + i), slope), out + i);
  }
}

/// ELU or its gradient, whose parameters follow the operands.
template <class T, bool Slope>
void map_elu(void* const* operands, Int count) {
  auto* out = static_cast<T*>(operands[0]);
  const auto* dy = static_cast<const T*>(operands[1]);
  const auto* in = static_cast<const T*>(operands[Slope ? 2 : 1]);
  const auto& f = *static_cast<const UnaryFunction*>(operands[Slope ? 3 : 2]);
  const Vec<T> alpha = splat(static_cast<T>(f.p));
  const Vec<T> rate = splat(static_cast<T>(f.q));
  for (Int i = 0; i < count; i += lanes<T>) {
    const Vec<T> x = load_up_to(count - i, in + i);
    const Vec<T> above = Slope ? load_up_to(count - i, dy + i) : x;
    const Vec<T> scaled = hn::Mul(x, rate);
    const Vec<T> below = Slope ? hn::Mul(hn::Mul(above, hn::Mul(alpha, rate)), exp_of<T>(scaled))
                               : hn::Mul(alpha, expm1_of<T>(scaled));
    store_up_to(count - i, hn::IfThenElse(hn::Gt(x, splat(T(0))), above, below), out + i);
  }
}

template <class T>
MapLoop transcendental_gradient(UnaryOp op) {
  switch (op) {
    case UnaryOp::Expm1: return map_gradients<T, exp_of<T>>;
    case UnaryOp::Silu: return map_gradients<T, silu_of<T, true>>;
    case UnaryOp::Mish: return map_gradients<T, mish_of<T, true>>;
    case UnaryOp::Elu: return map_elu<T, true>;
    case UnaryOp::Erf: return map_gradients<T, erf_slope_of<T>>;
    case UnaryOp::Gelu: return map_gradients<T, gelu_of<T, true>>;
    case UnaryOp::GeluTanh: return map_gradients<T, gelu_tanh_of<T, true>>;
    default: return nullptr;
  }
}

template <class T>
MapLoop transcendental(UnaryOp op) {
  switch (op) {
    case UnaryOp::Exp: return map_vectors<T, exp_of<T>>;
    case UnaryOp::Expm1: return map_vectors<T, expm1_of<T>>;
    case UnaryOp::Log: return map_vectors<T, log_of<T>>;
    case UnaryOp::Tanh: return map_vectors<T, tanh_of<T>>;
    case UnaryOp::Sigmoid: return map_vectors<T, sigmoid_of<T>>;
    case UnaryOp::Gelu: return map_vectors<T, gelu_of<T, false>>;
    case UnaryOp::GeluTanh: return map_vectors<T, gelu_tanh_of<T, false>>;
    case UnaryOp::Mish: return map_vectors<T, mish_of<T, false>>;
    case UnaryOp::Elu: return map_elu<T, false>;
    case UnaryOp::Silu: return map_vectors<T, silu_of<T, false>>;
    default: return nullptr;
  }
}

template <class T>
void box_muller(void* const* operands, Int count) {
  const Tag<T> d;
  auto* numbers = static_cast<T*>(operands[0]);
  for (Int i = 0; i < count; i += 2 * lanes<T>) {
    Vec<T> first;
    Vec<T> second;
    hn::LoadInterleaved2(d, numbers + i, first, second);
    const Vec<T> radius = hn::Sqrt(hn::Mul(splat(T(-2)), hn::Log(d, hn::Sub(splat(T(1)), first))));
    const Vec<T> angle = hn::Mul(splat(T(6.28318530717958647693)), second);
    hn::StoreInterleaved2(hn::Mul(radius, hn::Cos(d, angle)), hn::Mul(radius, hn::Sin(d, angle)), d,
                          numbers + i);
  }
}

template <class T>
void correct(double log_beta, Int step, const std::int32_t* growth_steps, Int count, void* out) {
  auto* numbers = static_cast<T*>(out);
  const auto now = static_cast<double>(step);
  for (Int i = 0; i < count; ++i) numbers[i] = static_cast<T>((now - growth_steps[i]) * log_beta);
  for (Int i = 0; i < count; i += lanes<T>) {
    store_up_to(count - i, hn::Neg(expm1_of<T>(load_up_to(count - i, numbers + i))), numbers + i);
  }
}

CorrectionLoop find_correction(DType dtype) {
  return dtype == float32 ? correct<float> : correct<double>;
}

MapLoop find_transcendental(UnaryOp op, DType dtype, bool gradient) {
  if (gradient) {
    return dtype == float32 ? transcendental_gradient<float>(op)
                            : transcendental_gradient<double>(op);
  }
  return dtype == float32 ? transcendental<float>(op) : transcendental<double>(op);
}

MapLoop find_box_muller(DType dtype) {
  return dtype == float32 ? box_muller<float> : box_muller<double>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

MapLoop transcendental_loop(UnaryOp op, DType dtype, bool gradient) {
  return SIEVEGRAD_CHOSEN(find_transcendental)(op, dtype, gradient);
}

CorrectionLoop correction_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_correction)(dtype); }

MapLoop box_muller_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_box_muller)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
