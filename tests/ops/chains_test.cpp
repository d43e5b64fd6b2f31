// Random chains of operations on sparse tensors, against the same chains on their dense forms.

#include <random>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;

class Chain {
 public:
  explicit Chain(unsigned seed) : random_(seed) {
    manual_seed(seed);
    Shape shape;
    for (Int rank = 1 + below(4); shape.size() < rank;) shape.push_back(size());
    x_ = sparse_leaf_of(shape);
  }

  void extend() {
    const Int dim = x_.sparse.dim() == 0 ? 0 : below(x_.sparse.dim());
    if (x_.sparse.dim() == 0 || !x_.sparse.is_sparse() || x_.sparse.numel() > 600) return;
    const Int choice = below(16);
    history_ += " " + std::to_string(choice) + ":" + to_string(x_.sparse.layout()) +
                to_string(x_.sparse.shape());
    choice < 8 ? rearrange(choice, dim) : compute(choice, dim);
    ASSERT_TRUE(is_close(x_.sparse, x_.dense, 1e-9)) << history_;
    if (x_.sparse.is_sparse()) expect_canonical(x_.sparse);
  }

  /// The gradient of a weighted sum, and then that of the gradients' squares.
  void check_gradients() {
    const Tensor weights = randn(x_.dense.shape(), on_device());
    Pair losses{sum(x_.sparse * weights), sum(x_.dense * weights)};
    for (int order = 0; order < 2 && losses.sparse.requires_grad(); ++order) {
      const autograd::GradOptions options{.create_graph = true, .allow_unused = true};
      Pair next{real(0), real(0)};
      for (const Pair& leaf : leaves_) {
        const Tensor got = autograd::grad({losses.sparse}, {leaf.sparse}, options)[0];
        Tensor want = autograd::grad({losses.dense}, {leaf.dense}, options)[0];
        if (!got.defined()) continue;
        want = (want.defined() ? want : zeros_like(leaf.dense)) * ones_like(leaf.sparse).to_dense();
        ASSERT_TRUE(same_pattern(got, leaf.sparse)) << history_;
        ASSERT_TRUE(is_close(got, want, 1e-8)) << history_ << ", order " << order + 1;
        next = {next.sparse + sum(square(got)), next.dense + sum(square(want))};
      }
      losses = next;
    }
  }

 private:
  struct Pair {
    Tensor sparse;
    Tensor dense;
  };

  Int below(Int limit) { return static_cast<Int>(random_() % limit); }
  Int size() { return below(30) == 0 ? 0 : std::array{1, 2, 3, 4, 4, 6}[below(6)]; }

  Tensor in_any_layout(const Tensor& x) {
    const Layout layout = x.dim() < 2 ? sparse_coo
                                      : std::array{sparse_coo, sparse_csr, sparse_csc, sparse_bsr,
                                                   sparse_bsc}[below(5)];
    const Int spare = x.dim() - (layout == sparse_coo ? 1 : 2);
    ToSparseOptions options{.dense_dim = below(3) == 0 ? below(spare + 1) : 0};
    if (layout == sparse_bsr || layout == sparse_bsc) {
      const auto block = [&](Int back) {
        const Int wanted = 1 + below(3);
        return x.size(back - options.dense_dim.value_or(0)) % wanted == 0 ? wanted : 1;
      };
      options.blocksize = Shape{block(-2), block(-1)};
    }
    return x.to_sparse(layout, options);
  }

  Pair adopt(const Tensor& x) {
    return leaves_.emplace_back(
        Pair{x.detach().requires_grad_(), x.to_dense().clone().requires_grad_()});
  }

  Pair sparse_leaf_of(const Shape& shape) {
    const Tensor pattern =
        in_any_layout(rand(shape, on_device()) < 0.15 * static_cast<double>(below(5)));
    return adopt(randn_like(pattern, on_device()));
  }

  Pair any_leaf_of(const Shape& shape) {
    return below(2) == 0 ? sparse_leaf_of(shape) : adopt(randn(shape, on_device()));
  }

  /// A shape that broadcasts against the tensor's, either way.
  Shape partner_shape() {
    Shape shape = x_.sparse.shape();
    for (Int& length : shape) length = below(4) != 0 ? length : length == 1 ? size() : 1;
    if (below(4) == 0 && shape.size() > 1) shape.erase(0);
    if (below(6) == 0 && shape.size() == x_.sparse.dim()) shape.insert(0, 2);
    return shape;
  }

  void both(const std::function<Tensor(const Tensor&)>& step) {
    x_ = {step(x_.sparse), step(x_.dense)};
  }

  void both(const Pair& other, Tensor (*step)(const Tensor&, const Tensor&)) {
    x_ = {step(x_.sparse, other.sparse), step(x_.dense, other.dense)};
  }

  void rearrange(Int choice, Int dim) {
    using X = const Tensor&;
    const Int length = x_.sparse.size(dim);
    const Int rank = x_.sparse.dim();
    Shape shape = x_.sparse.shape();
    if (choice == 0) {
      x_.sparse = in_any_layout(x_.sparse);
    } else if (choice == 1) {
      both([dim, other = below(rank)](X x) { return transpose(x, dim, other); });
    } else if (choice == 2) {
      both([dim, range = Slice{below(3), length - below(2), 1 + below(2)}](X x) {
        return slice(x, dim, range);
      });
    } else if (choice == 3 && length > 0) {
      both([dim, picks = randint(0, length, below(5), on_device(int64))](X x) {
        return index_select(x, dim, picks);
      });
    } else if (choice == 4 && length > 0) {
      both([dim, at = below(length)](X x) { return select(x, dim, at); });
    } else if (choice == 5) {
      const bool merges = below(2) == 0 || rank > 4;
      both([=, at = below(rank + 1)](X x) { return merges ? flatten(x, dim) : unsqueeze(x, at); });
    } else if (choice == 6) {
      shape[dim] = size();
      const Pair other = sparse_leaf_of(shape);
      x_ = {cat({x_.sparse, other.sparse}, dim), cat({x_.dense, other.dense}, dim)};
    } else if (rank > 1) {
      both([kind = below(3), offset = below(3) - 1](X x) {
        return kind == 0   ? tril(x, offset)
               : kind == 1 ? triu(x, offset)
                           : diagonal(x, offset, -1, 0);
      });
    }
  }

  void compute(Int choice, Int dim) {
    using X = const Tensor&;
    Shape shape = x_.sparse.shape();
    if (choice == 8) {
      both([](X x) { return tanh(x) + sin(x * 0.5); });
    } else if (choice == 9) {
      both(sparse_leaf_of(partner_shape()), [](X a, X b) { return a - b; });
    } else if (choice == 10 || choice == 11) {
      both(
          any_leaf_of(partner_shape()),
          choice == 10 ? +[](X a, X b) { return a * b; } : +[](X a, X b) { return b * a; });
    } else if (choice == 12 && shape[dim] > 0) {
      both([dim, reduce = std::array{sum, mean, amax, amin, prod}[below(5)],
            keep = below(2) == 0](X x) { return reduce(x, dim, keep); });
    } else if (choice > 12) {
      const bool on_left = choice == 13;
      const Int inner = shape[on_left ? std::max<Int>(shape.size() - 2, 0) : shape.size() - 1];
      Shape other = on_left ? Shape{size(), inner} : Shape{inner, size()};
      for (Int d = shape.size() - 3; d >= 0 && below(3) != 0; --d)
        other.insert(0, shape[d] == 1 ? 2 : below(2) == 0 ? 1 : shape[d]);
      both(any_leaf_of(below(6) == 0 ? Shape(inner) : other),
           on_left ? +[](X a, X b) { return matmul(b, a); } : matmul);
    }
  }

  /// The constructor changes nothing in a pattern that is valid, sorted and free of duplicates.
  void expect_canonical(const Tensor& x) const {
    const Parts parts = to_parts(x.detach());
    ASSERT_TRUE(same_pattern(from_parts(parts.description, parts.tensors), x)) << history_;
  }

  std::mt19937 random_;
  std::vector<Pair> leaves_;
  Pair x_;
  std::string history_;
};

TEST(Chains, MatchTheirDenseFormsToSecondOrder) {
  const unsigned chains = test_device().is_cpu() ? 3000 : 100;
  for (unsigned seed = 0; seed < chains && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Chain chain(seed);
    for (int step = 0; step < 5 && !HasFailure(); ++step) chain.extend();
    if (!HasFailure()) chain.check_gradients();
  }
}

}  // namespace
}  // namespace sievegrad::test
