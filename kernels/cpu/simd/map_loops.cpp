// The scalar formulas in plain loops, which the compiler vectorises for each target.

#include <sievegrad/kernels/detail/host_types.h>
#include <sievegrad/kernels/detail/unary_math.h>

#include <utility>

#include "half_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/map_loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Compilers vectorise bytes far better than bools.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class Formula, class Out, class... In, std::size_t... Position>
HWY_INLINE void map_elements(void* const* operands, Int count, std::index_sequence<Position...>) {
  auto* out = static_cast<Stored<Out>*>(operands[0]);
  const void* const in[]{operands[Position + 1]...};
  Formula formula;
  if constexpr (requires { formula.p; }) {
    const auto& f = *static_cast<const UnaryFunction*>(operands[sizeof...(In) + 1]);
    formula = {math::convert<Out>(f.p), math::convert<Out>(f.q)};
  }
  // The output is an input or apart from them all, so no iteration depends on another.
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (Int i = 0; i < count; ++i) out[i] = formula.of(static_cast<const In*>(in[Position])[i]...);
}

template <class Formula, class Out, class... In>
HWY_FLATTEN void map(void* const* operands, Int count) {
  map_elements<Formula, Out, In...>(operands, count, std::index_sequence_for<In...>());
}

template <class To>
struct Convert {
  template <class From>
  static To of(From x) {
    return narrow<To>(widen(x));
  }
};

/// A unary function, or with two operands its gradient.
template <UnaryOp Op, class T>
struct ApplyUnary {
  T p;
  T q;

  T of(T x) const { return math::Formulas<Op>::value(x, p, q); }
  T of(T dy, T read) const { return math::Formulas<Op>::gradient(dy, read, p, q); }
};

template <auto Op>
struct Apply {
  template <class T>
  static auto of(T a, T b) {
    if constexpr (std::is_same_v<decltype(Op), CompareOp>) {
      return math::compare(Op, a, b);
    } else {
      return math::binary(Op, a, b);
    }
  }
};

struct Select {
  template <class T>
  static T of(std::uint8_t condition, T a, T b) {
    return condition != 0 ? a : b;
  }
};

/// Null for a unary function that does not compute with integers.
template <auto Op, class Out, class... In>
constexpr MapLoop loop_or_null() {
  if constexpr (!std::is_same_v<decltype(Op), UnaryOp>) {
    return map<Apply<Op>, Out, In...>;
  } else if constexpr (std::is_floating_point_v<Out> ||
                       info_of(Op).on_integers == OnIntegers::Computes) {
    return map<ApplyUnary<Op, Out>, Out, In...>;
  } else {
    return nullptr;
  }
}

/// The loop for `op`, one of the first `Count` of its kind.
template <int Count, class Out, class... In, class Op>
MapLoop loop_for(Op op) {
  return []<int... Code>(int code, std::integer_sequence<int, Code...>) {
    static constexpr MapLoop loops[]{loop_or_null<static_cast<Op>(Code), Out, In...>()...};
    return loops[code];
  }
  (static_cast<int>(op), std::make_integer_sequence<int, Count>());
}

MapLoop find_convert(DType from, DType to) {
  MapLoop loop = nullptr;
  with_type(from, [&]<class From>(From) {
    with_type(to, [&]<class To>(To) { loop = map<Convert<To>, To, Stored<From>>; });
  });
  return loop;
}

MapLoop find_unary(UnaryOp op, DType dtype) {
  MapLoop loop = nullptr;
  with_type(dtype,
            [&]<class T>(T) { loop = loop_for<unary_op_count, Computed<T>, Computed<T>>(op); });
  return loop;
}

MapLoop find_unary_gradient(UnaryOp op, DType dtype) {
  return dtype == float32 ? loop_for<unary_op_count, float, float, float>(op)
                          : loop_for<unary_op_count, double, double, double>(op);
}

MapLoop find_binary(BinaryOp op, DType dtype) {
  const bool logical =
      dtype == boolean && (op == BinaryOp::Maximum || op == BinaryOp::Minimum ||
                           (op >= BinaryOp::BitwiseAnd && op <= BinaryOp::BitwiseXor));
  MapLoop loop = nullptr;
  with_type(logical ? uint8 : dtype, [&]<class T>(T) {
    using C = Computed<T>;
    loop = loop_for<binary_op_count, C, C, C>(op);
  });
  return loop;
}

MapLoop find_compare(CompareOp op, DType dtype) {
  MapLoop loop = nullptr;
  with_type(dtype, [&]<class T>(T) {
    using C = Stored<Computed<T>>;
    loop = loop_for<compare_op_count, bool, C, C>(op);
  });
  return loop;
}

MapLoop find_where(DType dtype) {
  MapLoop loop = nullptr;
  with_type(dtype, [&]<class T>(T) {
    using Bits = hwy::UnsignedFromSize<sizeof(T)>;
    loop = map<Select, Bits, std::uint8_t, Bits, Bits>;
  });
  return loop;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

MapLoop convert_loop(DType from, DType to) {
  const MapLoop loop = half_loops(from, to).elements;
  return loop != nullptr ? loop : SIEVEGRAD_CHOSEN(find_convert)(from, to);
}

MapLoop unary_loop(UnaryOp op, DType dtype) {
  const MapLoop loop = transcendental_loop(op, dtype, false);
  return loop != nullptr ? loop : SIEVEGRAD_CHOSEN(find_unary)(op, dtype);
}

MapLoop unary_gradient_loop(UnaryOp op, DType dtype) {
  const MapLoop loop = transcendental_loop(op, dtype, true);
  return loop != nullptr ? loop : SIEVEGRAD_CHOSEN(find_unary_gradient)(op, dtype);
}

MapLoop binary_loop(BinaryOp op, DType dtype) { return SIEVEGRAD_CHOSEN(find_binary)(op, dtype); }

MapLoop compare_loop(CompareOp op, DType dtype) {
  return SIEVEGRAD_CHOSEN(find_compare)(op, dtype);
}

MapLoop where_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_where)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
