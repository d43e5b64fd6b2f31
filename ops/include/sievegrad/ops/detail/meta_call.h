#pragma once

#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

class AnyOperation;

/// Lives while an operation runs on the meta device. The operation's code reads placeholders, and
/// its shape rule then tells which sizes of the results are unknown.
class MetaCall {
 public:
  explicit MetaCall(std::span<const Input> inputs);
  MetaCall(const MetaCall&) = delete;
  MetaCall& operator=(const MetaCall&) = delete;
  ~MetaCall();

  /// Does nothing inside another operation, since users see only the results of the outermost.
  void mark_unknown_sizes(const AnyOperation& operation, std::span<const Value> arguments,
                          std::span<const Tensor> results) const;

 private:
  bool is_nested_;
  std::optional<UsingPlaceholders> placeholders_;
};

}  // namespace sievegrad::detail
