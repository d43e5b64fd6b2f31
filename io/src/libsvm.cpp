#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/sparse.h>

#include <span>

#include "cell_splitter.h"
#include "formats.h"
#include "stored_values.h"

namespace sievegrad::io {
namespace {

using namespace detail;
using Fields = std::span<const std::string_view>;

/// The Extreme Classification Repository starts its files with a line of these.
struct ExampleCounts {
  Int examples = 0;
  Int features = 0;
  Int classes = 0;
};

class Examples {
 public:
  /// Without `keeps_labels`, a line may have any number of them.
  Examples(const std::filesystem::path& path, const LibsvmOptions& options, bool keeps_labels)
      : options_(options),
        keeps_labels_(keeps_labels),
        lines_(path, "LIBSVM"),
        values_(options.dtype) {}

  LibsvmData read() && {
    while (lines_.next()) {
      // scikit-learn, which counts from 0 by default, says so in a comment.
      if (rows() == 0 && lines_.line().starts_with("# Column indices are ")) {
        options_.zero_based = options_.zero_based.value_or(lines_.fields().back() == "zero-based");
      }
      if (lines_.drop_comment('#') && (rows() > 0 || counts_ || !take_counts())) add_example();
    }
    if (rows() == 0) lines_.refuse("the file lists no examples");
    if (counts_ && counts_->examples != rows()) {
      lines_.refuse(fmt::format(
          "the file has {} examples, but its first line declares {}, so it may be cut off", rows(),
          counts_->examples));
    }
    return {features(), labels(), queries_.empty() ? Tensor() : tensor(queries_)};
  }

 private:
  Int rows() const { return std::ssize(offsets_) - 1; }

  bool take_counts() {
    const Fields fields(lines_.fields());
    const auto is_count = [](std::string_view field) {
      return field.find_first_not_of("0123456789") == std::string_view::npos;
    };
    if (fields.size() != 3 || !std::ranges::all_of(fields, is_count)) return false;
    counts_ = {lines_.whole_number(fields[0]), lines_.whole_number(fields[1]),
               lines_.whole_number(fields[2])};
    options_.zero_based = options_.zero_based.value_or(true);
    options_.columns = options_.columns.value_or(counts_->features);
    return true;
  }

  void add_example() {
    Fields fields(lines_.fields());
    fields = fields.subspan(keeps_labels_ && !options_.multilabel ? add_label(fields[0])
                                                                  : add_classes(fields));
    if (!fields.empty() && lower_case(fields[0].substr(0, 4)) == "qid:") {
      queries_.push_back(lines_.whole_number(fields[0].substr(4)));
      fields = fields.subspan(1);
    }
    if (!queries_.empty() && std::ssize(queries_) != rows() + 1) {
      lines_.refuse("some lines have a qid and some have none. Give it on all of them");
    }
    for (const std::string_view field : fields) add_feature(field);
    check_distinct(std::span(indices_).subspan(offsets_.back()), "index");
    offsets_.push_back(std::ssize(indices_));
  }

  /// Returns how many fields it has taken, as does `add_classes`.
  std::size_t add_label(std::string_view field) {
    if (field.find(':') != std::string_view::npos) {
      lines_.refuse(fmt::format(
          "a line starts with its label, not {}. If examples have any number of classes, read them "
          "with read_libsvm(multilabel=True) or convert --multilabel",
          in_quotes(field)));
    }
    if (field.find(',') != std::string_view::npos) {
      lines_.refuse(
          fmt::format("the label {} has a comma. If it lists several classes, read them with "
                      "read_libsvm(multilabel=True) or convert --multilabel. If it is one number, "
                      "write it with a decimal point",
                      in_quotes(field)));
    }
    labels_.push_back(lines_.real_number(field));
    return 1;
  }

  std::size_t add_classes(Fields fields) {
    // An example of no class starts with the space that would follow its labels.
    const bool has_none =
        fields[0].data() != lines_.line().data() && fields[0].find(':') != std::string_view::npos;
    std::size_t taken = 0;
    for (bool goes_on = !has_none; goes_on && taken < fields.size(); ++taken) {
      if (fields[taken].find(':') != std::string_view::npos) {
        lines_.refuse(fmt::format(
            "expected a label, but found {}. Start a line that has no labels with a space",
            in_quotes(fields[taken])));
      }
      for (const std::string_view label : words_of(fields[taken], ",")) add_class(label);
      goes_on = fields[taken].ends_with(',');
    }
    check_distinct(std::span(classes_).subspan(class_offsets_.back()), "class");
    class_offsets_.push_back(std::ssize(classes_));
    return taken;
  }

  void add_class(std::string_view label) {
    if (!keeps_labels_) {
      lines_.real_number(label);
      return;
    }
    const Int most = counts_ ? counts_->classes : INT64_MAX;
    classes_.push_back(lines_.whole_number(label));
    if (classes_.back() < 0 || classes_.back() >= most) {
      lines_.refuse(fmt::format("a class is {}, but they count from 0{}", in_quotes(label),
                                counts_ ? fmt::format(" to {}", most - 1) : ""));
    }
  }

  void add_feature(std::string_view field) {
    const std::size_t colon = field.find(':');
    if (colon == std::string_view::npos || colon == 0 || colon + 1 == field.size()) {
      lines_.refuse(
          fmt::format("expected index:value, without spaces, but found {}", in_quotes(field)));
    }
    const Int index = lines_.whole_number(field.substr(0, colon));
    const Int least = options_.zero_based.value_or(true) ? 0 : 1;
    if (index < least || index == INT64_MAX) {
      lines_.refuse(fmt::format("an index is {}, but they count from {}", index, least));
    }
    uses_zero_ |= index == 0;
    if (index > largest_) {
      largest_ = index;
      line_of_largest_ = lines_.number();
    }
    indices_.push_back(index);
    values_.add(lines_, field.substr(colon + 1));
  }

  void check_distinct(std::span<const Int> numbers, std::string_view what) const {
    if (std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end()) return;
    std::vector<Int> sorted(numbers.begin(), numbers.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      lines_.refuse(fmt::format("the {} {} comes twice. Give it once", what, *twice));
    }
  }

  Tensor features() const {
    const Int first = options_.zero_based.value_or(uses_zero_) ? 0 : 1;
    const Int needed = std::max<Int>(largest_ + 1 - first, 0);
    const Int columns = options_.columns.value_or(needed);
    if (columns < needed) {
      lines_.refuse_at(line_of_largest_,
                       fmt::format("the index {} lies beyond the {} columns, which count from {}",
                                   largest_, columns, first));
    }
    return checked_cast(in_rows(offsets_, tensor(indices_) - first, values_.to_tensor(), columns),
                        options_.dtype);
  }

  Tensor labels() const {
    if (!options_.multilabel) return tensor(labels_);
    const Int needed = classes_.empty() ? 0 : std::ranges::max(classes_) + 1;
    return in_rows(class_offsets_, tensor(classes_), ones(std::ssize(classes_), {float64}),
                   counts_ ? counts_->classes : needed);
  }

  Tensor in_rows(const std::vector<Int>& offsets, const Tensor& indices, const Tensor& values,
                 Int columns) const {
    return blaming_file(lines_.source().name(), [&] {
      return sparse_csr_tensor(tensor(offsets), indices, values, {rows(), columns});
    });
  }

  LibsvmOptions options_;
  bool keeps_labels_;
  LineReader lines_;
  std::optional<ExampleCounts> counts_;
  std::vector<double> labels_;
  std::vector<Int> class_offsets_{0};
  std::vector<Int> classes_;
  std::vector<Int> queries_;
  std::vector<Int> offsets_{0};
  std::vector<Int> indices_;
  ValueList values_;
  bool uses_zero_ = false;
  Int largest_ = -1;
  Int line_of_largest_ = 0;
};

}  // namespace

LibsvmData read_libsvm(const std::filesystem::path& path, const LibsvmOptions& options) {
  const ErrorScope scope("read_libsvm");
  if (options.columns.value_or(0) < 0) fail<ValueError>("columns must be at least 0.");
  return Examples(path, options, true).read();
}

}  // namespace sievegrad::io

namespace sievegrad {

Tensor detail::read_libsvm_features(const std::filesystem::path& path, DType dtype) {
  return io::Examples(path, {.dtype = dtype}, false).read().features;
}

}  // namespace sievegrad
