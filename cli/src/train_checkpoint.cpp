#include "train_checkpoint.h"

#include <fmt/core.h>
#include <sievegrad/ops/parts.h>
#include <zlib.h>

#include <atomic>

namespace sievegrad::cli {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP};
std::atomic<int> pending_signal = 0;

int signal_of_any_rank(const Ranks& ranks) {
  const int own = pending_signal;
  std::vector<double> counts(stop_signals.size());
  std::ranges::transform(stop_signals, counts.begin(), [&](int number) { return number == own; });
  counts = ranks.summed(std::move(counts));
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) return stop_signals[i];
  }
  return 0;
}

/// The same on every machine.
std::string fingerprint(const Tensors& data) {
  uLong sum = 0;
  for (const Tensor& x : data) {
    for (const Tensor& part : to_parts(x.to(cpu)).tensors) {
      const Tensor held = part.contiguous();
      if (held.numel() > 0)
        sum = crc32_z(sum, static_cast<const Bytef*>(held.data_ptr()),
                      held.numel() * element_size(held.dtype()));
    }
  }
  return fmt::format("{} with the checksum {:08x}", to_string(data[0].shape()), sum);
}

io::Value run_value(const TrainSettings& settings, const std::string& data, const RunState& run) {
  const auto flags = deciding_flags(settings);
  const TrainResult& result = run.result;
  io::List tests;
  for (const TestScore& test : result.tests)
    tests.emplace_back(io::List{test.epoch, test.accuracy});
  return io::Dict{{"flags", io::Dict(flags.begin(), flags.end())},
                  {"epochs", settings.epochs},
                  {"data", data},
                  {"losses", io::List(result.losses.begin(), result.losses.end())},
                  {"tests", tests},
                  {"train_seconds", result.train_seconds},
                  {"steps", run.steps},
                  {"examples", run.examples},
                  {"loss_sum", run.loss_sum},
                  {"epoch_seed", run.epoch_start.seed},
                  {"epoch_draws", run.epoch_start.draws}};
}

void read_run(const io::Value& saved, RunState& run) {
  for (const io::Value& loss : saved.at("losses").items())
    run.result.losses.push_back(loss.as_real());
  for (const io::Value& test : saved.at("tests").items()) {
    run.result.tests.push_back({test.items().at(0).as_int(), test.items().at(1).as_real()});
  }
  run.result.train_seconds = saved.at("train_seconds").as_real();
  run.steps = saved.at("steps").as_int();
  run.examples = saved.at("examples").as_int();
  run.loss_sum = saved.at("loss_sum").as_real();
  run.epoch_start = {saved.at("epoch_seed").as_unsigned(), saved.at("epoch_draws").as_unsigned()};
}

/// Empty if the saved run is this one.
std::string differences(const io::Value& saved, const TrainSettings& settings,
                        const std::string& data) {
  std::string found;
  const auto compare = [&](const std::string& what, const std::string& there,
                           const std::string& here) {
    if (there == here) return;
    found +=
        fmt::format("{}{} is {} there, but {} here", found.empty() ? "" : "; ", what, there, here);
  };
  for (const auto& [flag, value] : deciding_flags(settings)) {
    if (saved.at("flags").contains(flag))
      compare(flag, saved.at("flags").at(flag).as_text(), value);
  }
  compare("the data", saved.at("data").as_text(), data);
  return found;
}

}  // namespace

DeferredStops::DeferredStops() {
  pending_signal = 0;
  struct sigaction action {};
  action.sa_handler = [](int number) { pending_signal = number; };
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    sigaction(stop_signals[i], nullptr, &outer_handlers_[i]);
    // As under nohup.
    if (outer_handlers_[i].sa_handler != SIG_IGN) sigaction(stop_signals[i], &action, nullptr);
  }
}

DeferredStops::~DeferredStops() {
  for (std::size_t i = 0; i < stop_signals.size(); ++i)
    sigaction(stop_signals[i], &outer_handlers_[i], nullptr);
}

Checkpoints::Checkpoints(const TrainSettings& settings, const Task& task, RunState& run,
                         const Console& console)
    : settings_(settings), task_(task), run_(run), path_(settings.checkpoint.value_or("")) {
  const Ranks& ranks = settings.ranks;
  if (settings.checkpoint || ranks.count() > 1) data_ = fingerprint(task.data);
  ranks.check_same("the data", data_);
  ranks.check_same("--checkpoint", settings.checkpoint ? "given" : "missing");
  ranks.check_same("--resume", settings.resume ? "given" : "missing");
  if (!settings.checkpoint) return;
  stops_.emplace();
  // The other ranks only read it, and only to resume.
  const bool exists =
      (ranks.is_first() || settings.resume) && std::filesystem::is_regular_file(path_);
  if (settings.resume) ranks.check_same(path_, exists ? "there" : "missing");
  if (!exists) {
    save();  // Shows at once that the file can be written.
    if (settings.resume) console.err << path_ << " did not exist, so the run starts afresh\n";
  } else if (settings.resume) {
    resume(load(path_, {settings.device}), console);
    ranks.check_same(path_, fmt::format("at step {} of epoch {}", run.steps, run.epoch()));
  } else {
    throw IoError(path_ +
                  " exists. Add --resume to go on from it, or delete it, or name another file.");
  }
}

void Checkpoints::resume(const io::Value& saved, const Console& console) {
  if (saved.kind() != io::Value::Kind::Dict || !saved.contains("run")) {
    throw IoError(path_ + " was not written by train --checkpoint. Name another file.");
  }
  const io::Value& run = saved.at("run");
  if (const std::string found = differences(run, settings_, data_); !found.empty()) {
    throw ValueError(fmt::format(
        "{} is of another run: {}. Repeat its flags, or name another file.", path_, found));
  }
  read_run(run, run_);
  const std::int64_t begun = run_.epoch() - (run_.steps == 0 ? 1 : 0);
  if (settings_.epochs < begun) {
    throw ValueError(
        fmt::format("{} has come to epoch {}. Give --epochs of at least that.", path_, begun));
  }
  if (run_.steps < 0 || run_.steps > task_.batches.size()) {
    throw IoError(fmt::format("{} counts {} steps in an epoch of {}.", path_, run_.steps,
                              task_.batches.size()));
  }
  const std::int64_t planned = run.at("epochs").as_int();
  io::Training training = task_.training();
  // A schedule of another length is not the saved one, and sets the rate from its own curve.
  if (planned != settings_.epochs) training.lr_scheduler = nullptr;
  io::restore(training, saved);
  if (planned != settings_.epochs && task_.rates) {
    task_.rates->step(saved.at("lr_scheduler").at("last_epoch").as_int());
  }
  console.err << fmt::format("resuming {} after {} epochs and {} steps\n", path_, run_.epoch() - 1,
                             run_.steps);
  if (planned != settings_.epochs) {
    console.err << fmt::format("--epochs was {}; schedules now span {}\n", planned,
                               settings_.epochs);
  }
}

void Checkpoints::save() {
  if (!settings_.checkpoint || !settings_.ranks.is_first()) return;
  io::Dict state = io::checkpoint(task_.training());
  state.emplace_back("run", run_value(settings_, data_, run_));
  sievegrad::save(state, path_);
  last_saved_ = std::chrono::steady_clock::now();
}

void Checkpoints::after_step() {
  if (!settings_.checkpoint) return;
  const int number = signal_of_any_rank(settings_.ranks);
  const std::chrono::duration<double> unsaved = std::chrono::steady_clock::now() - last_saved_;
  if (number != 0 || unsaved.count() >= settings_.checkpoint_seconds) save();
  if (number == 0) return;
  settings_.ranks.summed({0});  // A rank that left before the file was whole would end the job.
  throw Interrupted(
      fmt::format("stopped at step {} of epoch {}, and saved {}. Add --resume to go on.",
                  run_.steps, run_.epoch(), path_),
      number);
}

}  // namespace sievegrad::cli
