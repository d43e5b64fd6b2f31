// From a value to strided arrays and a description. docs/formats.md specifies the result.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/io/save.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/pattern/detail/checked.h>

#include <cmath>

#include "safetensors.h"

namespace sievegrad {
namespace {

using namespace detail;
using io::Value;
using nlohmann::json;

class Describer {
 public:
  Container container(const Value& root) && {
    const json described = describe(root, "", 0);
    return {std::move(arrays_),
            {{"value", described}, {"tensors", tensors_}, {"patterns", patterns_}}};
  }

 private:
  json describe(const Value& value, const std::string& path, int depth) {
    switch (value.kind()) {
      case Value::Kind::None: return nullptr;
      case Value::Kind::Bool: return value.as_bool();
      case Value::Kind::Integer:
        // Beyond 2^53, other programs' JSON readers round.
        return value.digits().size() < 16 ? json(value.as_int())
                                          : json{{"integer", value.digits()}};
      case Value::Kind::Real:
        return std::isfinite(value.as_real()) ? json(value.as_real())
                                              : json{{"real", fmt::format("{}", value.as_real())}};
      case Value::Kind::Text: return value.as_text();
      case Value::Kind::Tensor:
        return {{"tensor", tensor_number(value.as_tensor(), path.empty() ? "tensor" : path)}};
      default: return describe_items(value, path.empty() ? path : path + ".", depth + 1);
    }
  }

  json describe_items(const Value& value, const std::string& prefix, int depth) {
    if (depth > most_nesting) fail<ValueError>("the value is nested over {} deep.", most_nesting);
    json items = json::array();
    if (value.kind() == Value::Kind::Dict) {
      for (const auto& [key, inner] : value.entries()) {
        const std::string& name = key.kind() == Value::Kind::Text ? key.as_text() : key.digits();
        items.push_back(
            json::array({describe(key, "", depth), describe(inner, prefix + name, depth)}));
      }
      return {{"dict", std::move(items)}};
    }
    for (const Value& item : value.items()) {
      items.push_back(describe(item, prefix + std::to_string(items.size()), depth));
    }
    return value.kind() == Value::Kind::Tuple ? json{{"tuple", std::move(items)}} : items;
  }

  /// Equal for tensors that show the same memory in the same way, as tied weights do.
  static std::string identity(const Tensor& x) {
    const View& view = raw_values(x).view();
    const void* structure = x.is_sparse() ? &pattern_of(x).structure() : nullptr;
    const void* mask = mask_of(x).impl().get();
    return fmt::format("{} {} {} {} {} {} {} {}", view.data, to_string(view.dtype),
                       to_string(view.shape), to_string(view.strides), structure,
                       x.is_sparse() && pattern_of(x).by_column(), mask, x.requires_grad());
  }

  std::size_t tensor_number(const Tensor& x, const std::string& path) {
    check_has_values(x.device());
    const auto [found, is_new] = tensor_numbers_.emplace(identity(x), tensors_.size());
    if (!is_new && x.nnz() > 0) return found->second;
    const std::vector<Tensor> parts = to_parts(x.detach()).tensors;
    json record{{"values", add_array(x.is_sparse() ? path + ".values" : path, parts.back())}};
    if (x.is_masked()) record["mask"] = add_array(path + ".mask", parts.end()[-2]);
    if (x.requires_grad()) record["requires_grad"] = true;
    if (x.is_sparse()) {
      const Pattern& pattern = pattern_of(x);
      const auto [first, is_first] = pattern_numbers_.emplace(
          &pattern.structure(), std::pair(patterns_.size(), pattern.by_column()));
      if (is_first) add_pattern(x, {parts.begin(), parts.end() - (x.is_masked() ? 2 : 1)}, path);
      record["pattern"] = first->second.first;
      if (first->second.second != pattern.by_column()) record["transposed"] = true;
    }
    tensors_.push_back(record);
    return tensors_.size() - 1;
  }

  void add_pattern(const Tensor& x, const std::vector<Tensor>& indices, const std::string& path) {
    const Form& form = pattern_of(x).form();
    const Shape& shape = form.shape;
    const bool narrows = indices[0].dtype() == int64 && x.nnz() < INT32_MAX &&
                         std::ranges::all_of(shape, [](Int size) { return size < INT32_MAX; });
    json names = json::array();
    for (const Tensor& part : indices) {
      const std::string_view role = indices.size() == 1 ? "indices"
                                    : names.empty()     ? offsets_name(form)
                                                        : indices_name(form);
      names.push_back(add_array(fmt::format("{}.{}", path, role), narrows ? part.to(int32) : part));
    }
    patterns_.push_back({{"layout", to_string(x.layout())},
                         {"shape", std::vector(shape.begin(), shape.end())},
                         {"indices", names},
                         {"widen", narrows}});
  }

  /// Returns the name that it got.
  std::string add_array(const std::string& wanted, const Tensor& array) {
    std::string name = wanted;
    if (name == "__metadata__") name += "#";
    while (!arrays_.emplace(name, array).second) name += fmt::format("#{}", arrays_.size());
    return name;
  }

  std::map<std::string, Tensor> arrays_;
  json tensors_ = json::array();
  json patterns_ = json::array();
  std::map<std::string, std::size_t> tensor_numbers_;
  /// With whether the first tensor on it read it by columns.
  std::map<const Structure*, std::pair<std::size_t, bool>> pattern_numbers_;
};

}  // namespace

void save(const Value& value, const std::filesystem::path& path) {
  const ErrorScope scope("save");
  refuse_in_trace({}, Escape::Value);
  try {
    write_container(path, Describer().container(value));
  } catch (const json::type_error&) {
    fail<ValueError>("a key or a text is not UTF-8. Keep raw bytes in a uint8 tensor.");
  }
}

}  // namespace sievegrad
