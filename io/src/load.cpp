// From strided arrays and a description to a value. Nothing in the description is trusted.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/io/detail/layout_names.h>
#include <sievegrad/io/save.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/shaping.h>

#include "line_reader.h"
#include "safetensors.h"

namespace sievegrad {
namespace {

using namespace detail;
using io::Value;
using nlohmann::json;

class Rebuilder {
 public:
  Rebuilder(Container container, Device device)
      : container_(std::move(container)), device_(device) {}

  Value value() && {
    const json& description = container_.description;
    if (description.is_null()) {
      for (auto& [name, array] : container_.arrays) array = array.to(device_);
      return container_.arrays;
    }
    for (const json& record : list_in(description.at("tensors")))
      tensors_.push_back(rebuild_tensor(record));
    if (!container_.arrays.empty()) {
      fail<ValueError>("nothing uses the array {}.", in_quotes(container_.arrays.begin()->first));
    }
    return rebuild(description.at("value"));
  }

 private:
  static const json::array_t& list_in(const json& list) {
    return list.get_ref<const json::array_t&>();
  }

  static std::size_t number_below(const json& number, std::size_t count, std::string_view what) {
    if (!number.is_number_unsigned() || number.get<std::size_t>() >= count) {
      fail<ValueError>("it refers to a {} that it does not hold.", what);
    }
    return number.get<std::size_t>();
  }

  /// Each array serves once, so that a small file cannot make many large tensors.
  Tensor take(const json& name) {
    const auto node = container_.arrays.extract(name.get<std::string>());
    if (!node)
      fail<ValueError>("the array {} is missing.", in_quotes(name.get<std::string>(), 200));
    return node.mapped().to(device_);
  }

  /// The first tensor on a pattern gives it its block size and dense dimensions.
  const Pattern& pattern_for(const json& number, const Tensor& values) {
    const json::array_t& records = list_in(container_.description.at("patterns"));
    const std::size_t at = number_below(number, records.size(), "pattern");
    Pattern& pattern = patterns_[at];
    if (pattern.is_sparse()) return pattern;
    const json& record = records[at];
    std::vector<Tensor> parts;
    for (const json& name : list_in(record.at("indices"))) {
      const Tensor part = take(name);
      parts.push_back(record.at("widen").get<bool>() && part.dtype() == int32 ? part.to(int64)
                                                                              : part);
    }
    parts.push_back(values);
    const Layout layout = layout_named(record.at("layout").get<std::string>());
    if (layout == strided) fail<ValueError>("a pattern is strided.");
    const Tensor built = from_parts({layout, shape_from_json(record.at("shape"))}, parts);
    const std::vector<Tensor> canonical = to_parts(built).tensors;
    for (std::size_t part = 0; part + 1 < parts.size(); ++part) {
      if (!equal(canonical[part], parts[part])) {
        fail<ValueError>("the indices of pattern {} are not ascending and distinct.", at);
      }
    }
    return pattern = pattern_of(built);
  }

  Tensor rebuild_tensor(const json& record) {
    const Tensor values = take(record.at("values"));
    Pattern pattern;
    if (record.contains("pattern")) {
      pattern = pattern_for(record.at("pattern"), values);
      if (record.value("transposed", false)) {
        if (pattern.layout() == sparse_coo) fail<ValueError>("a COO pattern is transposed.");
        pattern = pattern.transposed();
      }
    }
    const Shape shape = pattern.is_sparse() ? pattern.values_shape() : values.shape();
    Array mask;
    if (record.contains("mask")) {
      mask = values_of(reshape(take(record.at("mask")), shape));
      if (mask.dtype() != boolean) fail<ValueError>("a mask is {}, not bool.", mask.dtype());
    }
    const Tensor leaf = wrap(values_of(reshape(values, shape)).alias(), pattern, mask);
    return leaf.requires_grad_(record.value("requires_grad", false));
  }

  io::List rebuild_items(const json& list) const {
    io::List items;
    for (const json& item : list_in(list)) items.push_back(rebuild(item));
    return items;
  }

  /// The container has bounded the depth.
  Value rebuild(const json& node) const {
    if (node.is_null()) return {};
    if (node.is_boolean()) return node.get<bool>();
    if (node.is_number_integer()) return Value::integer(node.dump());
    if (node.is_number()) return node.get<double>();
    if (node.is_string()) return node.get<std::string>();
    if (node.is_array()) return rebuild_items(node);
    if (node.contains("tuple")) return Value::tuple(rebuild_items(node["tuple"]));
    if (node.contains("integer")) return Value::integer(node["integer"].get<std::string>());
    if (node.contains("tensor"))
      return tensors_[number_below(node["tensor"], tensors_.size(), "tensor")];
    if (node.contains("real")) {
      const std::optional<double> real = parse_real(node["real"].get<std::string>());
      if (!real) fail<ValueError>("a real number is misspelt.");
      return *real;
    }
    io::Dict entries;
    for (const json& entry : list_in(node.at("dict"))) {
      entries.emplace_back(rebuild(entry.at(0)), rebuild(entry.at(1)));
    }
    return entries;
  }

  Container container_;
  Device device_;
  std::map<std::size_t, Pattern> patterns_;
  std::vector<Tensor> tensors_;
};

}  // namespace

Value load(const std::filesystem::path& path, const LoadOptions& options) {
  const ErrorScope scope("load");
  return blaming_file(path.string(), [&] {
    try {
      return Rebuilder(read_container(path), options.device).value();
    } catch (const json::exception& error) {
      fail<ValueError>("its description is wrong: {}.", in_quotes(error.what(), 200));
    }
  });
}

}  // namespace sievegrad
