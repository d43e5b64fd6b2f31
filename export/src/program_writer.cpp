// From a program to the nested value that `save` writes. docs/formats.md specifies the result.

#include <sievegrad/core/detail/geometry.h>

#include "graph.h"

namespace sievegrad::detail::program {
namespace {

template <class Items, class Describe>
io::List described_each(const Items& items, const Describe& describe) {
  io::List list;
  for (const auto& item : items) list.emplace_back(describe(item));
  return list;
}

io::List described_numbers(const Shape& numbers) {
  return described_each(numbers, std::identity());
}

io::Value described_id(ValueId id) { return id == no_value ? io::Value() : io::Value(id); }

/// A range of addresses in which the values of several captured tensors lie.
struct SharedMemory {
  Array elements;
  std::vector<const Variable*> users;
};

/// Tensors are grouped by address, since two that borrow one array have different Storages.
std::vector<SharedMemory> shared_memories(std::vector<const Variable*> captured) {
  std::ranges::stable_sort(captured, {}, [](const Variable* value) {
    const Array& values = raw_values(value->held);
    return std::pair(to_string(values.device()), std::bit_cast<std::uintptr_t>(values.view().data));
  });
  std::vector<SharedMemory> memories;
  for (const Variable* value : captured) {
    const Array& values = raw_values(value->held);
    if (values.numel() == 0) continue;
    if (memories.empty() || memories.back().elements.device() != values.device() ||
        !may_overlap(memories.back().elements.view(), values.view())) {
      memories.push_back({values.restrided(extent(values.view()), 1), {value}});
      continue;
    }
    auto& [elements, users] = memories.back();
    if (elements.dtype() != values.dtype()) {
      fail<ExportError>("{} and {} share memory as different dtypes. Capture a clone() of one.",
                        users[0]->name, value->name);
    }
    const Int end = offset_in(elements, values) + extent(values.view());
    elements = elements.restrided(std::max(elements.numel(), end), 1);
    users.push_back(value);
  }
  std::erase_if(memories, [](const SharedMemory& memory) { return memory.users.size() == 1; });
  return memories;
}

io::Dict described_view(const Tensor& x, const SharedMemory& memory, std::size_t number) {
  const Array& values = raw_values(x);
  io::Dict record{{"memory", number},
                  {"offset", offset_in(memory.elements, values)},
                  {"shape", described_numbers(values.shape())},
                  {"strides", described_numbers(values.strides())},
                  {"requires_grad", x.requires_grad()}};
  if (x.is_sparse() || x.is_masked()) record.emplace_back("like", x);
  const auto base =
      std::ranges::find(memory.users, values.history().base,
                        [](const Variable* user) { return raw_values(user->held).impl(); });
  if (!x.is_leaf() && base != memory.users.end()) record.emplace_back("view_of", (*base)->name);
  return record;
}

/// A file cannot hold a graph, so a captured result becomes a leaf unless it is a view of another
/// captured tensor. This refuses one that might thereby be cut off from another.
void require_separable(const std::vector<const Variable*>& captured) {
  for (const Variable* result : captured) {
    if (result->held.is_leaf()) continue;
    const auto is_base = [&](const Variable* other) {
      return raw_values(other->held).impl() == raw_values(result->held).history().base;
    };
    const auto may_be_source = [&](const Variable* other) {
      return other != result && other->held.requires_grad();
    };
    if (std::ranges::none_of(captured, is_base) && std::ranges::any_of(captured, may_be_source)) {
      fail<ExportError>(
          "{} was computed from a tensor that requires grad, and in a file its gradient would no "
          "longer reach that. Compute it inside the exported function, or capture its detach().",
          result->name);
    }
  }
}

class ProgramWriter {
 public:
  io::Dict describe(const Graph& graph, const std::string& call_structure) {
    io::Dict file{{format_key, format_version}, {"call_structure", call_structure}};
    if (graph.default_dtype != float32)
      file.emplace_back("default_dtype", to_string(graph.default_dtype));
    file.emplace_back("values", describe_all(graph.values));
    file.emplace_back("steps", describe_all(graph.steps));
    file.emplace_back("conditions", describe_all(graph.conditions));
    file.emplace_back("outputs", described_each(graph.outputs, described_id));
    // The lines above have found the symbols.
    file.emplace_back("symbols", io::Dict(symbols_.begin(), symbols_.end()));
    add_captured(graph, file);
    return file;
  }

 private:
  static void add_captured(const Graph& graph, io::Dict& file) {
    std::map<std::string, io::Value> records;
    std::map<const TensorImpl*, std::string> first_names;
    std::vector<const Variable*> distinct;
    for (const Variable& value : graph.values) {
      if (!value.held.defined()) continue;
      check_has_values(value.held.device());
      const auto [first, is_first] =
          first_names.emplace(TensorAccess::impl(value.held).get(), value.name);
      records[value.name] = is_first ? io::Value(value.held) : io::Value(first->second);
      if (is_first) distinct.push_back(&value);
    }
    require_separable(distinct);
    io::List memories;
    for (const SharedMemory& memory : shared_memories(distinct)) {
      for (const Variable* user : memory.users) {
        records[user->name] = described_view(user->held, memory, memories.size());
      }
      memories.emplace_back(wrap(memory.elements));
    }
    file.emplace_back("captured", io::Dict(records.begin(), records.end()));
    file.emplace_back("memories", std::move(memories));
  }

  template <class Item>
  io::List describe_all(const std::vector<Item>& items) {
    return described_each(items, [&](const Item& item) { return describe(item); });
  }

  /// Formulas are flat lists, since a long sum would nest deeper than a saved file may.
  void add_postfix(const Size& size, io::List& terms) {
    if (size.is_formula()) {
      add_postfix(size.left(), terms);
      add_postfix(size.right(), terms);
      terms.emplace_back(std::string{size.op()});
    } else if (size.is_constant()) {
      terms.emplace_back(size.example());
    } else {
      symbols_[size.text()] = size.example();
      terms.emplace_back(size.text());
    }
  }

  io::Value describe(const Size& size) {
    io::List terms;
    add_postfix(size, terms);
    return size.is_formula() ? io::Value(terms) : terms[0];
  }

  io::Value describe(const Variable& value) {
    const Type& type = value.type;
    const Form& form = type.form;
    io::Dict record{{"name", value.name},
                    {"role", role_names.at(static_cast<std::size_t>(value.role))},
                    {"dtype", to_string(type.dtype)},
                    {"device", to_string(type.device)},
                    {"layout", to_string(form.layout)},
                    {"masked", type.is_masked},
                    {"shape", describe_all(type.shape)}};
    if (type.is_sparse()) {
      record.emplace_back("index_dtype", to_string(form.index_dtype));
      record.emplace_back("dense_dim", form.dense_dim);
    }
    if (type.has_count()) record.emplace_back("stored", describe(type.stored));
    if (form.has_blocks()) record.emplace_back("blocksize", described_numbers(form.blocksize));
    if (form.is_semi_structured()) record.emplace_back("transposed", form.groups_by_column);
    return record;
  }

  io::Value describe(const Argument& argument) {
    return std::visit(
        [&]<class T>(const T& given) -> io::Value {
          if constexpr (std::is_same_v<T, std::monostate>) {
            return {};
          } else if constexpr (std::is_same_v<T, Tensor>) {
            return io::Dict{{"value", argument.values[0]}};
          } else if constexpr (std::is_same_v<T, Tensors>) {
            return described_each(argument.values, described_id);
          } else if constexpr (std::is_same_v<T, std::vector<Int>>) {
            return describe_all(argument.sizes);
          } else if constexpr (std::is_same_v<T, Scalar>) {
            if (!argument.sizes.empty()) return describe(argument.sizes[0]);
            if (given.dtype() == boolean) return given.template to<bool>();
            if (given.dtype() == int64) return given.template to<Int>();
            return given.to_double();
          } else {
            return printable(given);
          }
        },
        argument.given);
  }

  io::Value describe(const Step& step) {
    io::Dict arguments;
    for (const Argument& argument : step.arguments) {
      arguments.emplace_back(std::string(argument.parameter->name), describe(argument));
    }
    return io::Dict{{"operation", std::string(step.operation->key)},
                    {"arguments", arguments},
                    {"results", described_each(step.results, described_id)},
                    {"no_grad", step.no_grad},
                    {"place", without_folders(step.place)}};
  }

  io::Value describe(const Condition& condition) {
    return io::Dict{{"left", describe(condition.left)},
                    {"relation", condition.relation},
                    {"right", describe(condition.right)},
                    {"next_step", condition.next_step},
                    {"place", without_folders(condition.place)}};
  }

  /// A file is passed on to others, who should not learn the author's folders.
  static std::string without_folders(const std::string& place) {
    return place.substr(place.find_last_of("/\\") + 1);
  }

  Bindings symbols_;
};

}  // namespace

io::Value described(const Graph& graph, const std::string& call_structure) {
  return ProgramWriter().describe(graph, call_structure);
}

}  // namespace sievegrad::detail::program
