#include "safetensors.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/pending_file.h>
#include <zlib.h>

#include "elements.h"

namespace sievegrad::detail {
namespace {

using nlohmann::json;

constexpr std::string_view format_version = "1";
constexpr const char* metadata_key = "__metadata__";
constexpr const char* version_key = "sievegrad.version";
constexpr const char* description_key = "sievegrad.description";
constexpr const char* checksum_key = "sievegrad.checksum";
/// What the safetensors library opens.
constexpr Int longest_header = 100'000'000;

std::string safetensors_name(DType dtype) {
  std::string name(info_of(dtype).short_name);
  for (char& letter : name) letter = letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return name;
}

std::optional<StoredType> safetensors_type(const std::string& name) {
  for (const DTypeInfo& own : dtype_table) {
    if (safetensors_name(own.dtype) == name) return stored_type_of(own.dtype);
  }
  // No dtype has these integers, so they are read into another.
  if (name == "I16") return StoredType{'i', 2};
  for (const Int bytes : {2, 4, 8}) {
    if (name == fmt::format("U{}", 8 * bytes)) return StoredType{'u', bytes};
  }
  return std::nullopt;
}

/// CRC-32, as eight hexadecimal digits.
class Checksum {
 public:
  Checksum() = default;
  /// An array's starts with its type and shape, as in "F32[2, 3]".
  explicit Checksum(const Tensor& array) {
    add(safetensors_name(array.dtype()) + to_string(array.shape()));
  }
  Checksum& add(std::string_view bytes) {
    // A null pointer would restart the sum.
    if (!bytes.empty())
      sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    return *this;
  }
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  std::string digits() const { return "0"; }  // So that mutations reach what a checksum guards.
#else
  std::string digits() const { return fmt::format("{:08x}", sum_); }
#endif

 private:
  uLong sum_ = 0;
};

/// With its length before it, and padded to a multiple of eight.
std::string container_header(json entries, const json& description) {
  const std::string text = description.dump();
  entries[metadata_key] = {{version_key, format_version},
                           {description_key, text},
                           {checksum_key, Checksum().add(text).digits()}};
  std::string header = entries.dump();
  header.append((8 - header.size() % 8) % 8, ' ');
  const Int length = std::ssize(header);
  if (length > longest_header) {
    fail<ValueError>(
        "the names and plain values take {} bytes, and a file has room for {}. Keep long lists in "
        "tensors.",
        length, longest_header);
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

/// A parsed text takes about 50 bytes for each open bracket, so depth is checked first.
json parse_within_depth(const std::string& text, const ByteSource& source) {
  constexpr int deepest = 3 * most_nesting + 8;
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
    if (depth > deepest) source.refuse("its header is nested too deeply");
  }
  json parsed = json::parse(text, nullptr, false);
  if (!parsed.is_object()) source.refuse("its header is not a JSON object");
  return parsed;
}

json read_container_header(ByteSource& source) {
  std::array<char, 8> start{};
  source.read_exactly(start.data(), start.size(), "its header's length");
  const auto length = std::bit_cast<Int>(start);
  if (length < 0 || length > longest_header) {
    const std::string_view text(start.data(), start.size());
    if (text.starts_with("PK")) {
      source.refuse(
          "it is a zip archive",
          "Open PyTorch's own files with torch.load and from_torch, and .npz with io.read_matrix");
    }
    if (text == "version ") source.refuse("it is a Git LFS pointer", "Run git lfs pull");
    source.refuse("it does not start with the length of a header");
  }
  source.expect(length, 1, "its header");
  std::string text(length, ' ');
  source.read_exactly(text.data(), length, "its header");
  return parse_within_depth(text, source);
}

/// One damaged key cannot pass a file of ours off as another program's.
json checked_description(const json& metadata, const ByteSource& source) {
  if (!metadata.contains(version_key) && !metadata.contains(description_key) &&
      !metadata.contains(checksum_key)) {
    return nullptr;
  }
  if (const auto version = metadata.at(version_key).get<std::string>(); version != format_version) {
    fail<IoError>("{} has format version {}, and this sievegrad reads up to {}. Upgrade sievegrad.",
                  source.name(), in_quotes(version), format_version);
  }
  const auto& text = metadata.at(description_key).get_ref<const std::string&>();
  if (metadata.at(checksum_key) != Checksum().add(text).digits()) {
    source.refuse("its description is damaged");
  }
  return parse_within_depth(text, source);
}

Container read_arrays(ByteSource& source, json header) {
  Container container{{}, checked_description(header[metadata_key], source)};
  header.erase(metadata_key);
  std::vector<std::pair<std::pair<Int, Int>, std::string>> in_order;
  for (const auto& [name, entry] : header.items()) {
    const Shape offsets = shape_from_json(entry.at("data_offsets"));
    if (offsets.size() != 2) source.refuse(in_quotes(name) + " does not have two offsets");
    in_order.push_back({{offsets[0], offsets[1]}, name});
  }
  std::ranges::sort(in_order);
  if (!in_order.empty()) source.expect(in_order.back().first.second, 1, "its data");
  Int position = 0;
  for (const auto& [offsets, name] : in_order) {
    const std::string what = "the tensor " + in_quotes(name, 200);
    const auto type_name = header[name].at("dtype").get<std::string>();
    const std::optional<StoredType> type = safetensors_type(type_name);
    if (!type) {
      fail<IoError>("{}: {} has the dtype {}, which is not supported.", source.name(), what,
                    in_quotes(type_name));
    }
    const Tensor array =
        read_elements(source, *type, shape_from_json(header[name].at("shape")), what);
    if (offsets != std::pair(position, position + array.numel() * type->bytes)) {
      source.refuse(fmt::format("the offsets of {} do not fit its shape, or leave a gap", what));
    }
    position = offsets.second;
    if (!container.description.is_null() &&
        (stored_type_of(array.dtype()) != *type ||
         container.description.at("checksums").value(name, "") !=
             Checksum(array).add(bytes_of(array)).digits())) {
      source.refuse(what + " is damaged");
    }
    container.arrays.emplace(name, array);
  }
  source.expect_end("its header lists");
  return container;
}

}  // namespace

Shape shape_from_json(const json& sizes) {
  Shape shape;
  for (const json& size : sizes.get_ref<const json::array_t&>()) {
    if (!size.is_number_unsigned() || size.get<Int>() < 0) {
      fail<ValueError>("a size or an offset is not a whole number below 2^63.");
    }
    shape.push_back(size.get<Int>());
  }
  return shape;
}

void write_container(const std::filesystem::path& path, Container container) {
  // The widest elements go first, so that every array is aligned.
  std::vector<std::pair<std::string, Tensor>> arrays(container.arrays.begin(),
                                                     container.arrays.end());
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const auto& named) { return element_size(named.second.dtype()); });
  json entries = json::object();
  json& checksums = container.description["checksums"] = json::object();
  Int position = 0;
  for (const auto& [name, array] : arrays) {
    const Shape shape = array.shape();
    const Int start =
        std::exchange(position, position + array.numel() * element_size(array.dtype()));
    entries[name] = {{"dtype", safetensors_name(array.dtype())},
                     {"shape", std::vector(shape.begin(), shape.end())},
                     {"data_offsets", {start, position}}};
    checksums[name] = Checksum().digits();
  }
  const std::string placeholder = container_header(entries, container.description);
  PendingFile file(path);
  file.write(placeholder);
  for (const auto& [name, array] : arrays) {
    constexpr std::size_t step = 1 << 18;
    const Tensor held = array.to(cpu).contiguous();
    Checksum checksum(held);
    for (std::size_t at = 0; at < bytes_of(held).size(); at += step) {
      // A copy, so that the sum is of what is written even if another thread changes the tensor.
      const std::string part(bytes_of(held).substr(at, step));
      checksum.add(part);
      file.write(part);
    }
    checksums[name] = checksum.digits();
  }
  file.rewind();
  file.write(container_header(entries, container.description));
  file.commit();
}

Container read_container(const std::filesystem::path& path) {
  RawFileSource source(path, "safetensors");
  try {
    return read_arrays(source, read_container_header(source));
  } catch (const json::exception& error) {
    source.refuse("its header is damaged: " + in_quotes(error.what(), 200));
  }
}

}  // namespace sievegrad::detail
