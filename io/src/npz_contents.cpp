#include "npz_contents.h"

#include <sievegrad/core/detail/fail.h>

#include <set>

namespace sievegrad::detail {
namespace {

std::vector<NpzItem> items_in(const ZipReader& zip) {
  constexpr std::string_view data = "data.npy";
  std::vector<NpzItem> items;
  std::set<std::string> parts;
  for (const std::string& member : zip.members()) {
    if (!member.ends_with(data)) continue;
    const std::string prefix = member.substr(0, member.size() - data.size());
    const auto has = [&](const char* part) { return zip.contains(prefix + part + ".npy"); };
    if (!prefix.empty() && std::string_view("_./").find(prefix.back()) == std::string::npos) {
      continue;
    }
    if (!has("format") && !(has("shape") && (has("indptr") || has("row") || has("coords")))) {
      continue;
    }
    items.push_back({prefix.substr(0, std::max<std::size_t>(prefix.size(), 1) - 1), true, prefix});
    for (const char* part : {"data", "shape", "format", "indices", "indptr", "row", "col", "coords",
                             "offsets", "_is_array", "sievegrad_layout"}) {
      parts.insert(prefix + part + ".npy");
    }
  }
  for (const std::string& member : zip.members()) {
    if (parts.contains(member)) continue;
    const std::size_t ending = member.ends_with(".npy") ? 4 : 0;
    items.push_back({member.substr(0, member.size() - ending), false, member});
  }
  return items;
}

std::string listed_items(const std::vector<NpzItem>& items) {
  constexpr std::size_t most = 20;
  std::string text;
  for (std::size_t at = 0; at < std::min(items.size(), most); ++at) {
    text += fmt::format("{}the {} {}", at == 0 ? "" : ", ",
                        items[at].is_sparse ? "matrix" : "array", in_quotes(items[at].name, 100));
  }
  return items.size() > most ? text + " and more" : text;
}

}  // namespace

NpzItem pick_npz_item(const ZipReader& zip, const std::optional<std::string>& name) {
  const std::vector<NpzItem> items = items_in(zip);
  if (items.empty()) fail<IoError>("{} holds no arrays.", zip.name());
  if (!name) {
    if (items.size() > 1) {
      fail<IoError>("{} holds {}. Pick one with name= or --name.", zip.name(), listed_items(items));
    }
    const NpzItem& only = items[0];
    if (only.is_sparse && !zip.contains(only.member + "format.npy") &&
        zip.contains(only.member + "indptr.npy")) {
      fail<IoError>(
          "{} does not say whether {} is CSR or CSC. If it is CSR, pick it with name= or --name. "
          "Otherwise save it with SciPy's save_npz.",
          zip.name(), listed_items(items));
    }
    return only;
  }
  if (const Int count = std::ranges::count(items, *name, &NpzItem::name); count != 1) {
    fail<IoError>("{} holds {} named {}. It holds {}.", zip.name(),
                  count == 0 ? "nothing" : "several things", in_quotes(*name, 100),
                  listed_items(items));
  }
  return *std::ranges::find(items, *name, &NpzItem::name);
}

}  // namespace sievegrad::detail
