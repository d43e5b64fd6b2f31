#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/matrix_files.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/sparse.h>

#include <span>

#include "line_reader.h"

namespace sievegrad::io {
namespace {

using namespace detail;

class Examples {
 public:
  explicit Examples(const LibsvmOptions& options) : options_(options) {}

  void add(const Lines& lines) {
    std::span fields(lines.fields());
    if (fields[0].find(':') != std::string_view::npos) {
      lines.refuse(fmt::format("a line starts with its label, not {}", in_quotes(fields[0])));
    }
    if (fields[0].find(',') != std::string_view::npos) {
      lines.refuse(fmt::format("the label {} has a comma. Give one number, with a decimal point",
                               in_quotes(fields[0])));
    }
    labels_.push_back(lines.real_number(fields[0]));
    fields = fields.subspan(1);
    if (!fields.empty() && lower_case(fields[0].substr(0, 4)) == "qid:") {
      queries_.push_back(lines.whole_number(fields[0].substr(4)));
      fields = fields.subspan(1);
    }
    if (!queries_.empty() && queries_.size() != labels_.size()) {
      lines.refuse("some lines have a qid and some have none. Give it on all of them");
    }
    for (const std::string_view field : fields) add_feature(lines, field);
    check_distinct(lines);
    offsets_.push_back(std::ssize(indices_));
  }

  LibsvmData data(const std::string& name) const {
    const Int first = options_.zero_based.value_or(uses_zero_) ? 0 : 1;
    const Int needed = std::max<Int>(largest_ + 1 - first, 0);
    if (options_.columns && *options_.columns < needed) {
      fail<IoError>("{}, line {}: the index {} lies beyond the {} columns asked for.", name,
                    line_of_largest_, largest_, *options_.columns);
    }
    Tensor features;
    blaming_file(name, [&] {
      features = sparse_csr_tensor(tensor(offsets_), tensor(indices_) - first, tensor(values_),
                                   {std::ssize(labels_), options_.columns.value_or(needed)});
    });
    return {in_asked_form(features, {.dtype = options_.dtype}), tensor(labels_),
            queries_.empty() ? Tensor() : tensor(queries_)};
  }

 private:
  void add_feature(const Lines& lines, std::string_view field) {
    const std::size_t colon = field.find(':');
    if (colon == std::string_view::npos || colon == 0 || colon + 1 == field.size()) {
      lines.refuse(
          fmt::format("expected index:value, without spaces, but found {}", in_quotes(field)));
    }
    const Int index = lines.whole_number(field.substr(0, colon));
    const Int least = options_.zero_based.value_or(true) ? 0 : 1;
    if (index < least || index == INT64_MAX) {
      lines.refuse(fmt::format("an index is {}, but they count from {}", index, least));
    }
    uses_zero_ |= index == 0;
    if (index > largest_) {
      largest_ = index;
      line_of_largest_ = lines.number();
    }
    indices_.push_back(index);
    values_.push_back(lines.real_number(field.substr(colon + 1)));
  }

  void check_distinct(const Lines& lines) const {
    const auto first = indices_.begin() + offsets_.back();
    if (std::adjacent_find(first, indices_.end(), std::greater_equal()) == indices_.end()) return;
    std::vector<Int> sorted(first, indices_.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      lines.refuse(fmt::format("the index {} comes twice. Give each feature once", *twice));
    }
  }

  LibsvmOptions options_;
  std::vector<double> labels_;
  std::vector<Int> queries_;
  std::vector<Int> offsets_{0};
  std::vector<Int> indices_;
  std::vector<double> values_;
  bool uses_zero_ = false;
  Int largest_ = -1;
  Int line_of_largest_ = 0;
};

}  // namespace

LibsvmData read_libsvm(const std::filesystem::path& path, const LibsvmOptions& options) {
  const ErrorScope scope("read_libsvm");
  if (options.columns.value_or(0) < 0) fail<ValueError>("columns must be at least 0.");
  LineReader lines(path, "LIBSVM");
  Examples examples(options);
  if (!lines.next_before('#')) lines.refuse("the file lists no examples");
  do {
    examples.add(lines);
  } while (lines.next_before('#'));
  return examples.data(path.string());
}

}  // namespace sievegrad::io
