#include "edge_columns.h"

#include <fmt/core.h>

namespace sievegrad::detail {
namespace {

using Places = std::vector<std::size_t>;

/// The two roles "like" an end are for longer names, such as `src_id` and `ToNodeId`.
enum class Role : std::uint8_t {
  Source,
  Target,
  LikeSource,
  LikeTarget,
  Weight,
  Id,
  Skipped,
  Other
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

/// `FromNodeId` and `from_node_id` both give "from node id".
std::string spaced_words(std::string_view name) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  std::string words;
  for (const char c : name) {
    if (is_upper(c) && !words.empty() && is_lower(words.back())) words += ' ';
    words += is_lower(c) || is_upper(c) ? c : ' ';
  }
  return lower_case(words);
}

Role role_of(std::string_view given) {
  const std::string name = lower_case(given);
  if (is_among(name, {"source", "src", "from"})) return Role::Source;
  if (is_among(name, {"target", "dst", "to", "destination"})) return Role::Target;
  if (is_among(name, {"weight", "weights", "edge_weight", "w", "value"})) return Role::Weight;
  if (name == "id") return Role::Id;
  if (names_row_numbers(name) || is_among(name, {"time", "timestamp", "date"})) {
    return Role::Skipped;
  }
  bool is_source = false;
  bool is_target = false;
  const std::string words = spaced_words(given);
  for (std::string_view word : words_of(words, " ")) {
    if (is_among(word, {"time", "timestamp", "date", "year"})) return Role::Other;
    for (const std::string_view filler : {"s", "idx", "index", "id", "node"}) {
      if (word.ends_with(filler)) word.remove_suffix(filler.size());
    }
    is_source |= is_among(
        word, {"source", "src", "from", "origin", "orig", "start", "sender", "citing", "follower"});
    is_target |= is_among(word, {"target", "dst", "to", "destination", "dest", "tgt", "trg", "end",
                                 "sink", "receiver", "recipient", "cited", "followee"});
  }
  return is_source == is_target ? Role::Other : is_source ? Role::LikeSource : Role::LikeTarget;
}

/// Whether these are names such as `u` and `v`, or `node1` and `node2`, in that order.
bool are_first_and_second(std::string_view given_first, std::string_view given_second) {
  const std::string first = lower_case(given_first);
  const std::string second = lower_case(given_second);
  if (is_among(first + " " + second, {"u v", "i j", "row col", "row column", "rows cols"})) {
    return true;
  }
  const auto [a, b] = std::ranges::mismatch(first, second);
  return a != first.end() && first.size() == second.size() &&
         std::equal(a + 1, first.end(), b + 1) && is_among(std::string{*a, *b}, {"01", "12", "ab"});
}

class ColumnPicker {
 public:
  ColumnPicker(const Lines& lines, const Cells& names) : lines_(lines), names_(names) {
    roles_.reserve(names.size());
    bool is_leading = true;
    for (const std::string_view name : names) {
      // Only first columns go without a name because they number the rows.
      is_leading &= names_row_numbers(name);
      const bool is_nameless = name.empty() || name.starts_with("Unnamed: ");
      roles_.push_back(is_nameless && !is_leading ? Role::Other : role_of(name));
    }
  }

  /// The column `name` gets the role, and any other that had it is left out.
  void assign(const std::optional<std::string>& name, Role role) {
    if (!name) return;
    const std::size_t at = place_of(*name);
    if (std::ranges::count(assigned_, at) > 0) {
      lines_.refuse(
          fmt::format("the column {} is asked for twice. Name another", in_quotes(*name)));
    }
    assigned_.push_back(at);
    std::ranges::replace(roles_, role, role == Role::Weight ? Role::Skipped : Role::Other);
    roles_[at] = role;
  }

  std::array<std::size_t, 2> take_ends() {
    promote_likely_ends();
    Places open = places_of(Role::Other);
    const std::size_t needed = (has(Role::Source) ? 0 : 1) + (has(Role::Target) ? 0 : 1);
    const auto are_pair = [&](std::size_t a, std::size_t b) {
      return needed == 2 && open.size() >= 2 &&
             are_first_and_second(names_[open[a]], names_[open[b]]);
    };
    if (are_pair(1, 0)) std::swap(open[0], open[1]);
    if (needed > 0 && !are_pair(0, 1)) {
      // An id may number the edges, or be one of their ends.
      std::ranges::copy(places_of(Role::Id), std::back_inserter(open));
      std::ranges::sort(open);
      if (open.size() != needed) refuse_ends();
    }
    std::size_t used = 0;
    for (const Role role : {Role::Source, Role::Target}) {
      if (!has(role)) roles_[open[used++]] = role;
      if (places_of(role).size() != 1) refuse_ends();
    }
    return {places_of(Role::Source)[0], places_of(Role::Target)[0]};
  }

  Places places_of(Role role) const {
    Places places;
    for (std::size_t at = 0; at < roles_.size(); ++at) {
      if (roles_[at] == role) places.push_back(at);
    }
    return places;
  }

 private:
  bool has(Role role) const { return std::ranges::count(roles_, role) > 0; }

  std::size_t place_of(const std::string& name) const {
    const bool is_exact = std::ranges::count(names_, name) > 0;
    const auto matches = [&](std::string_view own) {
      return is_exact ? own == name : lower_case(own) == lower_case(name);
    };
    if (const Int count = std::ranges::count_if(names_, matches); count != 1) {
      lines_.refuse(fmt::format("{} of the columns {} are named {}. Name one of them",
                                count == 0 ? "none" : "several", listed(), in_quotes(name)));
    }
    return std::ranges::find_if(names_, matches) - names_.begin();
  }

  /// Likely names count where no exact one does. But in `u,v,start,end` other names come first, and
  /// are enough for both ends.
  void promote_likely_ends() {
    const auto others_before = [&](std::size_t at) {
      return std::ranges::count_if(places_of(Role::Other), [&](auto other) { return other < at; });
    };
    const std::array<Places, 2> likely{places_of(Role::LikeSource), places_of(Role::LikeTarget)};
    for (const std::size_t end : {0, 1}) {
      const Role role = end == 0 ? Role::Source : Role::Target;
      const bool counts = !has(role) && !likely[end].empty() && others_before(likely[end][0]) < 2;
      for (const std::size_t at : likely[end]) roles_[at] = counts ? role : Role::Other;
    }
  }

  std::string listed() const {
    constexpr std::size_t most = 12;
    std::string text;
    for (std::size_t at = 0; at < std::min(names_.size(), most); ++at) {
      text += (at == 0 ? "" : ", ") + in_quotes(names_[at]);
    }
    return names_.size() > most ? text + "..." : text;
  }

  [[noreturn]] void refuse_ends() const {
    lines_.refuse(fmt::format(
        "as a header, {} does not say which columns hold the nodes. Name them with "
        "read_edges(source=, target=) or --source and --target. If the line is a title, start it "
        "with '# '",
        listed()));
  }

  const Lines& lines_;
  const Cells& names_;
  std::vector<Role> roles_;
  Places assigned_;
};

}  // namespace

EdgeColumns columns_named(const Lines& lines, const Cells& names,
                          const io::EdgeListOptions& options) {
  ColumnPicker picker(lines, names);
  picker.assign(options.source, Role::Source);
  picker.assign(options.target, Role::Target);
  picker.assign(options.weight, Role::Weight);
  EdgeColumns columns{.ends = picker.take_ends(), .names = {names.begin(), names.end()}};
  if (!options.weighted) return columns;
  const Places weights = picker.places_of(Role::Weight);
  if (weights.size() > 1) {
    lines.refuse(fmt::format(
        "both {} and {} could hold the weights. Name one with read_edges(weight=) or --weight",
        in_quotes(names[weights[0]]), in_quotes(names[weights[1]])));
  }
  if (weights.empty()) {
    columns.unexplained = picker.places_of(Role::Other);
  } else {
    columns.weight = weights[0];
  }
  return columns;
}

bool names_both_ends(const Cells& names) {
  const auto has_one = [&](Role exact, Role likely) {
    return std::ranges::count_if(names, [&](std::string_view name) {
             const Role role = role_of(name);
             return role == exact || role == likely;
           }) == 1;
  };
  return has_one(Role::Source, Role::LikeSource) && has_one(Role::Target, Role::LikeTarget);
}

}  // namespace sievegrad::detail
