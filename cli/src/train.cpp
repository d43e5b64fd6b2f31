#include "train.h"

#include <fmt/core.h>
#include <sievegrad/io/detail/pending_file.h>
#include <sievegrad/kernels/detail/timing.h>
#include <sievegrad/sievegrad.h>

#include <chrono>
#include <cmath>

#include "graph_data.h"
#include "image_data.h"
#include "outputs.h"
#include "progress.h"
#include "train_checkpoint.h"

namespace sievegrad::cli {
namespace {

FileNames files_to_read(const TrainSettings& settings) {
  if (settings.model == "linear")
    return {settings.data,
            settings.test_data ? settings.test_data : test_file_beside(settings.data)};
  const auto files = settings.batch == 0 ? graph_files(settings.data) : image_files(settings.data);
  return {files.begin(), files.end()};
}

void check_loss(double loss, const std::function<std::string()>& where) {
  if (std::isfinite(loss)) return;
  throw ValueError(fmt::format("the loss became {} {}, so training stopped. Lower --lr.",
                               std::isnan(loss) ? "NaN" : "infinite", where()));
}

void count_memory(const Task& task, TrainResult& result) {
  for (const Tensor& parameter : task.model->parameters()) {
    const optim::State& state = task.optimizer->state(parameter);
    const std::int64_t value_size = element_size(parameter.dtype());
    const std::int64_t companions = 1 + std::ssize(state.tensors);  // The gradient, and the state.
    result.stored_parameters += parameter.nnz();
    result.dense_parameters += parameter.numel();
    result.stored_bytes += parameter.nbytes() + companions * parameter.nnz() * value_size;
    if (state.growth_step.defined())
      result.stored_bytes += state.growth_step.flat_values().nbytes();
    result.dense_bytes += (1 + companions) * parameter.numel() * value_size;
  }
}

/// Returns the loss of the whole batch, of which this rank may have no example.
double differentiate(const Task& task, const Tensors& batch) {
  const std::int64_t own = batch[1].size(0);
  const Tensor loss = own == 0 ? Tensor() : cross_entropy(task.logits(batch[0]), batch[1]);
  if (task.parallel) return task.parallel->backward(loss, static_cast<double>(own));
  loss.backward();
  return loss.item();
}

/// Returns the batch's loss.
double take_step(const Task& task, const Tensors& batch, RunState& run) {
  task.optimizer->zero_grad();
  const double value = differentiate(task, batch);
  const std::int64_t examples = std::min(task.batch_size, task.examples - run.examples);
  ++run.steps;
  ++run.result.steps_sent;
  check_loss(value, [&] { return fmt::format("at step {} of epoch {}", run.steps, run.epoch()); });
  task.optimizer->step();
  if (task.rates) task.rates->step();
  if (task.rewiring) task.rewiring->step();
  run.loss_sum += value * static_cast<double>(examples);
  run.examples += examples;
  return value;
}

/// An epoch's order of examples is drawn at its start, so one that is resumed draws it again.
data::DataLoader::Iterator next_batch(const Task& task, RunState& run) {
  const RngState now = get_rng_state();
  if (run.steps == 0) run.epoch_start = now;
  set_rng_state(run.epoch_start);
  auto batch = task.batches.begin();
  for (std::int64_t done = 0; done < run.steps; ++done) ++batch;
  if (run.steps > 0) set_rng_state(now);
  return batch;
}

void finish_epoch(const Task& task, RunState& run, Checkpoints& checkpoints, Progress& progress) {
  using Clock = std::chrono::steady_clock;
  for (auto batch = next_batch(task, run); batch != task.batches.end(); ++batch) {
    const Clock::time_point start = Clock::now();
    const double loss = take_step(task, *batch, run);
    detail::wait_for(run.result.device);
    run.result.train_seconds += std::chrono::duration<double>(Clock::now() - start).count();
    progress.step(run.epoch(), run.steps, loss);
    checkpoints.after_step();
  }
  run.result.losses.push_back(run.loss_sum / static_cast<double>(run.examples));
  run.steps = run.examples = 0;
  run.loss_sum = 0;
}

double test_accuracy(const Task& task) {
  const NoGradGuard no_grad;
  task.model->eval();
  const double accuracy = task.accuracy();
  task.model->train();
  return accuracy;
}

}  // namespace

TrainResult train(const TrainSettings& settings, const Console& console) {
  check_outputs({settings.report, settings.checkpoint}, files_to_read(settings));
  // A report that cannot be written is refused now, and not after the run.
  const Ranks& ranks = settings.ranks;
  const bool writes_report = settings.report && ranks.is_first();
  if (writes_report) const detail::PendingFile trial(*settings.report);
  for (const auto& [flag, value] : deciding_flags(settings)) ranks.check_same(flag, value);
  ranks.check_same("--epochs", std::to_string(settings.epochs));
  manual_seed(settings.seed);
  Task task = settings.model == "linear" ? linear_task(settings, console)
              : settings.batch == 0      ? graph_task(settings)
                                         : image_task(settings);
  RunState run;
  TrainResult& result = run.result;
  result.device = settings.device;
  Checkpoints checkpoints(settings, task, run, console);
  if (ranks.communicator) task.parallel.emplace(*task.model, ranks.communicator);
  const auto test = [&] { return ranks.is_first() ? test_accuracy(task) : 0; };
  Progress progress(console, settings.epochs, task.batches.size());
  for (double reported_seconds = result.train_seconds; run.epoch() <= settings.epochs;) {
    const std::int64_t epoch = run.epoch();
    finish_epoch(task, run, checkpoints, progress);
    if (epoch % task.epochs_between_tests != 0 && epoch != settings.epochs) continue;
    result.tests.push_back({epoch, test()});
    checkpoints.save();
    progress.epoch(epoch, result.losses.back(), result.tests.back().accuracy,
                   result.train_seconds - reported_seconds);
    reported_seconds = result.train_seconds;
  }
  // A run may be resumed with as many epochs as it had finished.
  if (result.tests.empty() || result.tests.back().epoch != settings.epochs) {
    result.tests.push_back({settings.epochs, test()});
  }
  count_memory(task, result);
  result.ranks = ranks.count();
  if (task.parallel) result.traffic = task.parallel->traffic();
  if (writes_report) {
    detail::PendingFile page(*settings.report);
    page.write(as_html(settings, task, result));
    page.commit();
  }
  return result;
}

double count_right(const Tensor& logits, const Tensor& labels) {
  check_loss(cross_entropy(logits, labels).item(), [] { return "on the test data"; });
  return sum(argmax(logits, 1) == labels).item();
}

std::function<double()> accuracy_on(const Tensor& inputs, const Tensor& labels,
                                    const Logits& logits, std::int64_t batch_size) {
  const data::DataLoader batches({inputs, labels}, {std::max<std::int64_t>(batch_size, 256)});
  return [=] {
    double right = 0;
    for (const Tensors& batch : batches) right += count_right(logits(batch[0]), batch[1]);
    return right / static_cast<double>(labels.size(0));
  };
}

}  // namespace sievegrad::cli
