// Multinomial logistic regression on LIBSVM files. A step costs what its batch stores, however many
// features there are.

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "train.h"

namespace sievegrad::cli {
namespace {

struct LabelledRows {
  Tensor features;
  Tensor labels;

  LabelledRows picked(const Tensor& flags) const {
    const Tensor rows = nonzero(flags).flat_values();
    return {index_select(features, 0, rows), index_select(labels, 0, rows)};
  }
  Tensor widened(std::int64_t columns) const {
    return sparse_csr_tensor(features.crow_indices(), features.col_indices(), features.values(),
                             {features.size(0), columns});
  }
};

/// Index i is column i, so that the two files agree whether or not each uses index 0.
LabelledRows read_labelled_rows(const std::string& file) {
  const io::LibsvmData data = io::read_libsvm(file, {.zero_based = true, .dtype = float32});
  if (!all(isfinite(data.features.values())).item<bool>()) {
    throw IoError(file + " holds NaN or infinity.");
  }
  if (!all(isfinite(data.labels)).item<bool>() || !equal(floor(data.labels), data.labels)) {
    throw IoError(file +
                  " has labels that are not whole numbers, and --model linear is a classifier.");
  }
  return {data.features, data.labels};
}

std::pair<LabelledRows, LabelledRows> read_split(const TrainSettings& settings,
                                                 const Console& console) {
  const LabelledRows listed = read_labelled_rows(settings.data);
  if (settings.test_data) return {listed, read_labelled_rows(*settings.test_data)};
  if (const std::optional<std::string> file = test_file_beside(settings.data)) {
    console.err << "testing on " << *file << '\n';
    return {listed, read_labelled_rows(*file)};
  }
  const std::int64_t count = listed.labels.size(0);
  if (count < 5)
    throw IoError(settings.data + " has too few examples to spare any. Give --test-data.");
  console.err << "testing on a fifth of the examples, since there is no --test-data\n";
  // The same fifth for every --seed.
  manual_seed(0);
  const Tensor is_test = randperm(count) < count / 5;
  manual_seed(settings.seed);
  return {listed.picked(logical_not(is_test)), listed.picked(is_test)};
}

}  // namespace

std::optional<std::string> test_file_beside(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  std::vector<std::string> candidates{name + ".t"};
  if (file.extension() == ".gz") candidates.push_back(file.stem().string() + ".t.gz");
  if (const std::size_t at = name.rfind("train"); at != std::string::npos) {
    candidates.push_back(std::string(name).replace(at, std::string_view("train").size(), "test"));
  }
  for (const std::string& candidate : candidates) {
    if (is_regular_file(file.parent_path() / candidate)) return file.parent_path() / candidate;
  }
  return std::nullopt;
}

Task linear_task(const TrainSettings& settings, const Console& console) {
  constexpr std::int64_t most_classes = 100'000;
  const auto [train, test] = read_split(settings, console);
  const Device device = settings.device;
  const std::int64_t width = std::max(train.features.size(1), test.features.size(1));
  const Tensor classes = unique(cat({train.labels, test.labels})).values;
  if (classes.numel() < 2 || classes.numel() > most_classes) {
    throw IoError(fmt::format("{} has {} distinct labels, and a classifier needs from 2 to {}.",
                              settings.data, classes.numel(), most_classes));
  }
  const Tensor features = train.widened(width).to(device);
  const Tensor labels = searchsorted(classes, train.labels).to(device);
  Task task(
      {features, labels},
      {.batch_size = settings.batch, .shuffle = true, .communicator = settings.ranks.communicator});
  task.model = std::make_shared<nn::Module>();
  task.model->register_buffer("classes", classes.to(device));
  // Dividing by each feature's largest magnitude keeps the zeros.
  const Tensor largest = width == 0 ? ones(0, {.device = device}) : amax(abs(features), 0);
  const Tensor scale = task.model->register_buffer("scale", where(largest == 0, 1, largest));
  const Tensor weight =
      task.model->register_parameter("weight", zeros({width, classes.numel()}, {.device = device}));
  const Tensor bias =
      task.model->register_parameter("bias", zeros(classes.numel(), {.device = device}));
  task.optimizer = std::make_unique<optim::SparseAdam>(task.model->parameters(),
                                                       optim::SparseAdamOptions{.lr = settings.lr});
  task.rates = std::make_unique<optim::lr_scheduler::CosineAnnealingLR>(
      *task.optimizer, settings.epochs * task.batches.size());
  task.logits = [=](const Tensor& rows) {
    // Over just the features that the batch uses, so that the gradient has only their rows.
    const Tensor columns = rows.col_indices();
    const UniqueResult used = unique(columns);
    const Tensor narrowed = sparse_csr_tensor(rows.crow_indices(), used.inverse,
                                              rows.values() / index_select(scale, 0, columns),
                                              {rows.size(0), used.values.numel()});
    return matmul(narrowed, embedding(used.values, weight, {.sparse = true})) + bias;
  };
  task.accuracy =
      accuracy_on(test.widened(width).to(device), searchsorted(classes, test.labels).to(device),
                  task.logits, settings.batch);
  task.data = {features, labels};
  task.sparse_input = features;
  return task;
}

}  // namespace sievegrad::cli
