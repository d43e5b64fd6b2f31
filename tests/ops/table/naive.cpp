#include "naive.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sievegrad::test::naive {

double Plain::operator()(const Sizes& index) const {
  std::int64_t position = 0;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    position = position * shape[d] + (shape[d] == 1 ? 0 : index[index.size() - shape.size() + d]);
  }
  return numbers.at(position);
}

Plain generate(const Sizes& shape, const std::function<double(const Sizes&)>& element) {
  Plain out{shape, {}};
  const std::int64_t count =
      std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  for (std::int64_t i = 0; i < count; ++i) {
    Sizes index = shape;
    for (std::int64_t d = std::ssize(shape) - 1, rest = i; d >= 0; rest /= shape[d--]) {
      index[d] = rest % shape[d];
    }
    out.numbers.push_back(element(index));
  }
  return out;
}

Sizes broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t d = 0; d < a.size(); ++d) a[d] = a[d] == 1 ? b[d] : a[d];
  return a;
}

Plain map(const Plain& x, const std::function<double(double)>& formula) {
  return generate(x.shape, [&](const Sizes& at) { return formula(x(at)); });
}

Plain zip(const Plain& a, const Plain& b, const std::function<double(double, double)>& formula) {
  return generate(broadcast(a.shape, b.shape),
                  [&](const Sizes& at) { return formula(a(at), b(at)); });
}

Plain reduce(const Plain& x, const Sizes& dims, bool keepdim,
             const std::function<double(const Numbers&)>& formula) {
  Sizes kept = x.shape;
  Sizes gone(x.shape.size(), 1);
  for (const std::int64_t d : dims) std::swap(kept[d], gone[d]);
  Plain out = generate(kept, [&](const Sizes& at) {
    return formula(generate(gone, [&](Sizes within) {
                     for (std::size_t d = 0; d < at.size(); ++d) within[d] += at[d];
                     return x(within);
                   }).numbers);
  });
  for (auto d = dims.rbegin(); !keepdim && d != dims.rend(); ++d) {
    out.shape.erase(out.shape.begin() + *d);
  }
  return out;
}

Plain permute(const Plain& x, const Sizes& order) {
  Sizes shape;
  for (const std::int64_t d : order) shape.push_back(x.shape[d]);
  return generate(shape, [&](const Sizes& at) {
    Sizes source = at;
    for (std::size_t d = 0; d < at.size(); ++d) source[order[d]] = at[d];
    return x(source);
  });
}

Plain matmul(Plain a, Plain b) {
  const bool a_is_vector = a.shape.size() == 1;
  const bool b_is_vector = b.shape.size() == 1;
  if (a_is_vector) a.shape.insert(a.shape.begin(), 1);
  if (b_is_vector) b.shape.push_back(1);
  Sizes shape =
      broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape.end()[-2], b.shape.back()});
  Plain out = generate(shape, [&](const Sizes& at) {
    double total = 0;
    Sizes left = at;
    Sizes right = at;
    for (std::int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right.end()[-2] = k;
      total += a(left) * b(right);
    }
    return total;
  });
  if (a_is_vector) out.shape.erase(out.shape.end() - 2);
  if (b_is_vector) out.shape.pop_back();
  return out;
}

Plain on_pattern(const Plain& x, const Plain& mask) {
  Plain out = x;
  for (std::size_t i = 0; i < out.numbers.size(); ++i) {
    if (!mask.stored[i]) out.numbers[i] = 0;
  }
  return out;
}

double sum(const Numbers& terms) { return std::accumulate(terms.begin(), terms.end(), 0.0); }

double mean(const Numbers& terms) { return sum(terms) / static_cast<double>(terms.size()); }

double squared_spread(const Numbers& terms) {
  double total = 0;
  for (const double term : terms) total += std::pow(term - mean(terms), 2);
  return total;
}

double logsumexp(const Numbers& terms) {
  double total = 0;
  for (const double term : terms) total += std::exp(term);
  return std::log(total);
}

Plain log_softmax(const Plain& x, std::int64_t dim) {
  return zip(x, reduce(x, {dim}, true, logsumexp), std::minus());
}

}  // namespace sievegrad::test::naive
