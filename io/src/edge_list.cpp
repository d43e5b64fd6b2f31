#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/matrix_files.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

#include <cmath>
#include <span>

#include "edge_columns.h"
#include "neighbour_lists.h"
#include "node_numbers.h"
#include "python_dict.h"
#include "stored_values.h"

namespace sievegrad::io {
namespace {

using namespace detail;

constexpr std::string_view how_to_name_columns =
    "name its columns with read_edges(columns=) or --columns, such as source,target,weight,time";

class EdgeReader {
 public:
  EdgeReader(const std::filesystem::path& path, const EdgeListOptions& options, bool by_name)
      : options_(options),
        by_name_(by_name),
        nodes_(by_name, options.nodes),
        lines_(path, "edge list"),
        splitter_(by_name),
        weights_(options.dtype) {
    if (options.weight && !options.weighted) {
      fail<ValueError>("a weight column is named, but weights are turned off. Choose one.");
    }
  }

  NamedEdges read() && {
    while (lines_.next()) {
      if (take_comment()) continue;
      const Cells& cells = splitter_.split(lines_);
      if (!cells.empty() && (first_line_ > 0 || !take_first_line(cells))) add_edge(cells);
    }
    if (ends_[0].empty() && !options_.nodes) lines_.refuse("the file lists no edges");
    if (!options_.header && !has_header_ && ends_[0].size() > 1) check_first_line_is_edge();
    check_not_cut_off();
    if (neighbour_lists_.fit()) {
      lines_.refuse_at(
          first_line_,
          fmt::format(
              "each node has one line, whose further fields are nodes too. An adjacency "
              "list must first be rewritten with one edge a line. If a line is one edge, {}",
              how_to_name_columns));
    }
    const Tensor matrix = blaming_file(lines_.source().name(), [&] {
      const Tensor indices = stack({tensor(ends_[0]), tensor(ends_[1])});
      return with_widened_sums(weights_.to_tensor(), [&](const Tensor& values) {
        return sparse_coo_tensor(indices, values, {nodes_.count(), nodes_.count()});
      });
    });
    return {in_asked_form(matrix, {options_.layout, options_.dtype}), std::move(nodes_).names()};
  }

 private:
  /// False if the line is no comment. One above the first edge may name the columns.
  bool take_comment() {
    const std::string_view word = lines_.fields()[0];
    if (word[0] != '#' && word[0] != '%') return false;
    if (lower_case(word).find("%matrixmarket") != std::string::npos) {
      lines_.refuse("this is a Matrix Market file. Read it with read_matrix, in the format mtx");
    }
    const std::string_view line = lines_.line().substr(word.data() - lines_.line().data());
    lines_.check_no_spreadsheet_error(line);
    const std::string_view text = line.substr(std::min(line.find_first_not_of("#%"), line.size()));
    if (first_line_ == 0) {
      note_edge_count(text);
      if (note_column_names(text)) return true;
    } else {
      check_keeps_direction(text);
    }
    if (by_name_ && word.find_first_not_of("#%") != std::string_view::npos) {
      lines_.refuse(fmt::format(
          "{} could be a node or a comment. Put a node in double quotes, or a space after the {}",
          in_quotes(word), word[0]));
    }
    return true;
  }

  /// Of a comment such as "Columns: source -> target".
  static Cells names_in(std::string_view comment) {
    Cells words = words_of(comment.substr(comment.find(": ") + 1), " \t,;|\"");
    std::erase_if(words, [](auto word) { return word.find_first_not_of("-=>") == word.npos; });
    return words;
  }

  /// From SNAP's "Nodes: 3 Edges: 2", or KONECT's second line.
  void note_edge_count(std::string_view comment) {
    const Cells words = words_of(comment, " \t");
    if (words.size() == 4 && words[0] == "Nodes:" && words[2] == "Edges:") {
      declared_edges_ = parse_real(words[3]).value_or(0);
    } else if (words.size() == 3 && is_konect_ && lines_.number() == 2) {
      declared_edges_ = parse_real(words[0]).value_or(0);
    }
  }

  /// A sample of whole lines often keeps the comments of the full graph, so it is read.
  void check_not_cut_off() const {
    if (!ends_within_line_ || static_cast<double>(ends_[0].size()) >= declared_edges_) return;
    lines_.refuse(fmt::format(
        "the file ends within this line, after {} of the {} edges that a comment declares, so it "
        "may be cut off. Get a whole copy, or if it is a sample, remove that comment",
        ends_[0].size(), declared_edges_));
  }

  /// Files that are joined end to end each bring the comment that names their columns.
  void check_keeps_direction(std::string_view comment) const {
    if (options_.source || options_.target || !options_.columns.empty()) return;
    const Cells words = names_in(comment);
    const auto [source, target] = columns_.ends;
    if (std::max(source, target) >= words.size() || words.size() > first_cells_.size()) return;
    const Cells ends{words[source], words[target]};
    if (!names_both_ends(ends) || columns_named(lines_, ends, {}).ends[0] == 0) return;
    lines_.refuse(fmt::format(
        "{} names the source and the target in the other order than the lines above have them. "
        "Read the two parts as separate files, or if it names no columns, remove it",
        in_quotes(lines_.line())));
  }

  bool note_column_names(std::string_view comment) {
    const Cells words = names_in(comment);
    // KONECT's first line, such as "% asym posweighted".
    is_konect_ |= lines_.number() == 1 && words.size() == 2 &&
                  (words[0] == "sym" || words[0] == "asym" || words[0] == "bip");
    const auto has = [&](const std::optional<std::string>& name) {
      return name && std::ranges::count(words, *name) > 0;
    };
    if (!names_both_ends(words) && !has(options_.weight) && !has(options_.source)) return false;
    comments_.emplace_back(words.begin(), words.end());
    // In "#,source,target", the mark heads a column of row numbers.
    if (comment.find_first_of(",;\t") == 0) {
      comments_.push_back(comments_.back());
      comments_.back().insert(comments_.back().begin(), "");
    }
    return true;
  }

  /// Decides what the columns hold. True if the line is a header.
  bool take_first_line(const Cells& cells) {
    first_line_ = lines_.number();
    first_cells_.assign(cells.begin(), cells.end());
    has_header_ = options_.header.value_or(options_.columns.empty() && reads_as_header(cells));
    if (!options_.columns.empty()) {
      columns_ =
          columns_named(lines_, {options_.columns.begin(), options_.columns.end()}, options_);
    } else if (has_header_) {
      columns_ = columns_named(lines_, cells, options_);
    } else if (!take_names_from_comments(cells)) {
      take_columns_in_order(cells);
    }
    return has_header_;
  }

  bool reads_as_header(const Cells& cells) const {
    if (cells.size() > 2 && cells[0].empty() && cells[1] == "0" && cells[2] == "1") {
      return true;  // From pandas, for a frame whose columns have no names.
    }
    if (!has_only_words(cells)) return false;
    return !by_name_ || cells.size() != 2 || names_both_ends(cells) || options_.source ||
           options_.target || options_.weight;
  }

  static bool has_only_words(const auto& cells) {
    return std::ranges::none_of(cells, [](std::string_view cell) {
      return starts_as_number(cell) || parse_real(cell) || is_dict(cell);
    });
  }

  /// As SNAP and NumPy's savetxt write a header.
  bool take_names_from_comments(const Cells& cells) {
    if (options_.weight && is_dict(cells.back())) return false;
    Cells names;
    for (const std::vector<std::string>& words : comments_) {
      if (words.size() == cells.size() || (names.empty() && words.size() == 2)) {
        names.assign(words.begin(), words.end());
      }
    }
    if (names.empty() && is_konect_ && cells.size() == 4) {
      names = {"source", "target", "weight", "time"};
    }
    if (names.empty()) return false;
    if (names.size() < cells.size()) {
      // The comment names the ends alone, and the rest is read as if it were not there.
      const std::array<std::size_t, 2> ends = columns_named(lines_, names, options_).ends;
      take_columns_in_order(cells);
      columns_.ends = ends;
      return true;
    }
    columns_ = columns_named(lines_, names, options_);
    for (std::size_t at = 0; !options_.source && at < std::ranges::max(columns_.ends); ++at) {
      if (at == std::ranges::min(columns_.ends) || at == columns_.weight ||
          names_row_numbers(names[at])) {
        continue;
      }
      lines_.refuse(fmt::format(
          "in a comment above, {} could name a column or be just a word. To read the file, {}",
          in_quotes(names[at]), how_to_name_columns));
    }
    if (options_.weighted && !columns_.weight && names.size() == 3 &&
        std::ranges::max(columns_.ends) == 1) {
      // Without the comment, the third column would be the weight. Only a time casts doubt on that.
      if (!columns_.unexplained.empty()) columns_.weight = 2;
      columns_.unexplained.assign(columns_.weight ? 0 : 1, 2);
    }
    return true;
  }

  void take_columns_in_order(const Cells& cells) {
    const bool has_dict = cells.size() == 3 && is_dict(cells[2]);
    for (const auto& name :
         {options_.source, options_.target, has_dict ? std::nullopt : options_.weight}) {
      if (!name) continue;
      lines_.refuse(fmt::format(
          "no header names a column {}. If this line is one, say so with header=True or --header. "
          "Otherwise {}",
          in_quotes(*name), how_to_name_columns));
    }
    if (!options_.weighted) return;
    if (cells.size() > 3) {
      lines_.refuse(fmt::format(
          "{} has {} fields, and no header says what they are. If a line is one edge, {}. An "
          "adjacency list or a table must first be rewritten with one edge a line",
          in_quotes(lines_.line()), cells.size(), how_to_name_columns));
    }
    if (cells.size() == 3) columns_.weight = 2;
  }

  void add_edge(const Cells& cells) {
    for (const std::size_t at : columns_.ends) check_filled(cells, at, "node");
    if (columns_.names.empty()) {
      check_unnamed_cells(cells);
    } else {
      check_named_cells(cells);
    }
    if (by_name_) check_names(cells);
    if (!ends_[0].empty()) note_kinds_of_cells(cells);
    ends_within_line_ = lines_.rest().data() == lines_.line().data() + lines_.line().size();
    for (const std::size_t end : {0, 1}) {
      ends_[end].push_back(nodes_.number_of(lines_, cells[columns_.ends[end]]));
    }
    if (columns_.weight) check_filled(cells, *columns_.weight, "weight");
    weights_.add(lines_, columns_.weight ? weight_in(cells[*columns_.weight]) : "1");
  }

  void note_kinds_of_cells(const Cells& cells) {
    has_word_sources_ = has_word_sources_ && !starts_as_number(cells[0]);
    has_decimal_thirds_ =
        has_decimal_thirds_ && cells.size() == 3 && cells[2].find('.') != std::string_view::npos;
  }

  void check_filled(const Cells& cells, std::size_t at, std::string_view what) const {
    if (at < cells.size() && !cells[at].empty()) return;
    const bool has_run_of_tabs = lines_.line().find("\t\t") != std::string_view::npos;
    lines_.refuse(fmt::format(
        "{} has no {} in field {}. {}{}", in_quotes(lines_.line()), what, at + 1,
        cells.size() == 1 ? "Separate the fields of every line in the same way, by spaces, tabs, "
                            "commas or semicolons. If the line is no edge, start it with '# '"
                          : "Fill it in, or remove the line",
        has_run_of_tabs ? ". If tabs only line the columns up, leave one between fields" : ""));
  }

  void check_named_cells(const Cells& cells) const {
    // Between spaces, a missing cell would shift those after it.
    const bool may_be_short =
        splitter_.separator() != ' ' || (!columns_.weight && std::ranges::max(columns_.ends) == 1);
    const std::size_t named = columns_.names.size();
    if (cells.size() > named || (cells.size() < named && !may_be_short)) {
      lines_.refuse(fmt::format(
          "{} has {} fields, but {} columns are named. Give each column a name in its place, such "
          "as index for a first one of row names, and quote any field that holds the separator",
          in_quotes(lines_.line()), cells.size(), named));
    }
    for (const std::size_t at : columns_.unexplained) {
      // Gephi writes a type for each edge, and labels that are mostly empty.
      const std::string cell = at < cells.size() ? lower_case(cells[at]) : "";
      if (cell.empty() || cell == "directed" || cell == "undirected") continue;
      lines_.refuse(fmt::format(
          "it is unclear what the column {} is, which holds {}. Name the column of the weights "
          "with read_edges(weight=) or --weight. If every edge is to be 1, use weighted=False or "
          "--unweighted",
          in_quotes(columns_.names[at]), in_quotes(cells[at])));
    }
  }

  /// Further cells that are not read must not be further neighbours, or pieces of a name.
  void check_unnamed_cells(const Cells& cells) {
    const auto further = std::span(cells).subspan(2);
    if (by_name_ && !options_.weighted) {
      for (const std::string_view cell : further) {
        if (cell.empty() || parse_real(cell) || is_dict(cell)) continue;
        lines_.refuse(fmt::format(
            "{} could be another node, or part of a name. Quote names that hold spaces, and list "
            "one edge a line. If it is neither, {}",
            in_quotes(cell), how_to_name_columns));
      }
    }
    if (!options_.weighted) neighbour_lists_.add(cells);
    may_list_neighbours_ |=
        !options_.weighted && !further.empty() && std::ranges::all_of(further, [](auto cell) {
          const std::optional<double> number = parse_real(cell);
          return number && *number >= 0 && *number == std::trunc(*number);
        });
    if (ragged_line_ == 0 && cells.size() != first_cells_.size()) {
      ragged_line_ = lines_.number();
      ragged_count_ = cells.size();
    }
    if (ragged_line_ == 0 || (!options_.weighted && !may_list_neighbours_)) return;
    lines_.refuse_at(
        ragged_line_,
        fmt::format("there are {} fields, but line {} has {}. Give every edge the same fields, and "
                    "start a title or a line of counts with '# '. An adjacency list must first be "
                    "rewritten with one edge a line",
                    ragged_count_, first_line_, first_cells_.size()));
  }

  void check_names(const Cells& cells) const {
    const auto repeats = [&](std::size_t at) {
      return has_header_ && at < first_cells_.size() && cells[at] == first_cells_[at];
    };
    const auto [source, target] = columns_.ends;
    if (repeats(source) && repeats(target)) {
      lines_.refuse(fmt::format("{} repeats the header. Remove it", in_quotes(lines_.line())));
    }
    if (has_header_ && ends_[0].empty() && names_both_ends(cells) &&
        !names_both_ends({first_cells_.begin(), first_cells_.end()})) {
      lines_.refuse(fmt::format(
          "{} reads as a second header. If it is one, start line {} with '# '. If it is an edge, "
          "name the columns of that line source and target",
          in_quotes(lines_.line()), first_line_));
    }
    for (const std::size_t at : columns_.ends) {
      if (has_header_ && !options_.header &&
          (cells[at] == first_cells_[source] || cells[at] == first_cells_[target])) {
        refuse_first_line("a header");
      }
      if (splitter_.met_comment() && splitter_.separator() != ' ' && at + 1 == cells.size()) {
        lines_.refuse(fmt::format(
            "the # after {} could belong to that name. Put the whole name in double quotes, or "
            "the comment on a line of its own",
            in_quotes(cells[at])));
      }
    }
  }

  std::string_view weight_in(std::string_view cell) {
    if (!is_dict(cell)) return cell;
    const std::string key = columns_.names.empty() ? options_.weight.value_or("weight") : "weight";
    const std::optional<std::string_view> value = dict_value(cell, key);
    if (ends_[0].size() == 1) has_empty_dicts_ = cell == "{}" && !options_.weight;
    if (has_empty_dicts_ ? cell == "{}" : value.has_value()) return value.value_or("1");
    lines_.refuse(fmt::format(
        "{} has {} {}. Give one to every edge, or name another key with read_edges(weight=) or "
        "--weight. If every edge is to be 1, use weighted=False or --unweighted",
        in_quotes(cell), value ? "what the first edge lacks, a" : "no", in_quotes(key)));
  }

  /// Only the other lines can show that the first was an edge, and not a header or some counts.
  void check_first_line_is_edge() const {
    const auto later = [&](std::size_t end) { return std::span(ends_[end]).subspan(1); };
    if (may_start_with_column_numbers()) refuse_first_line("the header that pandas writes");
    if (by_name_) {
      const auto is_first = [&](Int node) { return node <= ends_[1][0]; };
      if (has_only_words(first_cells_) && std::ranges::none_of(later(0), is_first) &&
          std::ranges::none_of(later(1), is_first)) {
        refuse_first_line("a header");
      }
      return;
    }
    const Int edges = std::ssize(later(0));
    if (edges < 2 || first_cells_.size() > 3 || !columns_.names.empty() ||
        parse_real(first_cells_.back()) != static_cast<double>(edges)) {
      return;
    }
    const Int first = std::min({std::ranges::min(later(0)), std::ranges::min(later(1)), Int{1}});
    const Int rows = ends_[0][0];
    const Int columns = first_cells_.size() == 3 ? ends_[1][0] : rows;
    if (std::ranges::max(later(0)) < rows + first && std::ranges::max(later(1)) < columns + first &&
        (rows == columns || first == 1)) {
      refuse_first_line("a header with the counts of nodes and edges");
    }
  }

  /// pandas heads columns that have no names with 0,1,2. That shows where the other lines differ.
  bool may_start_with_column_numbers() const {
    if (splitter_.separator() != ',' || !columns_.names.empty()) return false;
    for (std::size_t at = 0; at < first_cells_.size(); ++at) {
      if (first_cells_[at] != std::to_string(at)) return false;
    }
    constexpr std::size_t more_than_chance = 5;
    return has_word_sources_ || (has_decimal_thirds_ && ends_[0].size() > more_than_chance);
  }

  [[noreturn]] void refuse_first_line(std::string_view other_meaning) const {
    lines_.refuse_at(
        first_line_,
        fmt::format("{} and {} could be an edge, or {}. Say which with read_edges(header=False) or "
                    "header=True, or with --no-header or --header",
                    in_quotes(first_cells_[0]), in_quotes(first_cells_[1]), other_meaning));
  }

  const EdgeListOptions& options_;
  bool by_name_;
  NodeNumbers nodes_;
  LineReader lines_;
  CellSplitter splitter_;
  std::array<std::vector<Int>, 2> ends_;
  ValueList weights_;

  /// The words of those comments above the first line that could name the columns.
  std::vector<std::vector<std::string>> comments_;
  bool is_konect_ = false;
  Int first_line_ = 0;  ///< The first that has cells.
  std::vector<std::string> first_cells_;
  bool has_header_ = false;
  EdgeColumns columns_;

  double declared_edges_ = 0;
  bool ends_within_line_ = false;  ///< Whether the latest edge has no line ending.
  /// Whether these hold for every edge after the first.
  bool has_word_sources_ = true;
  bool has_decimal_thirds_ = true;

  NeighbourLists neighbour_lists_;
  bool has_empty_dicts_ = false;
  bool may_list_neighbours_ = false;
  Int ragged_line_ = 0;  ///< The first with another count of cells than `first_line_`.
  std::size_t ragged_count_ = 0;
};

}  // namespace

Tensor read_edges(const std::filesystem::path& path, const EdgeListOptions& options) {
  const ErrorScope scope("read_edges");
  return EdgeReader(path, options, false).read().matrix;
}

NamedEdges read_named_edges(const std::filesystem::path& path, const EdgeListOptions& options) {
  const ErrorScope scope("read_named_edges");
  return EdgeReader(path, options, true).read();
}

}  // namespace sievegrad::io
