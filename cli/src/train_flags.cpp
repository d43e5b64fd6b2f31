#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "commands.h"
#include "image_data.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

TrainSettings defaults_of(const std::string& model) {
  if (model == "mlp")
    return {model, fashion_mnist_folder, {1024, 1024}, 0.9, sparse_csr, 10, 256, 2e-3};
  if (model == "cnn")
    return {model, fashion_mnist_folder, {32, 64, 128}, 0.9, sparse_coo, 10, 128, 1e-2};
  if (model == "gcn") return {model, "", {16}, 0, sparse_csr, 200, 0, 1e-2};
  if (model == "gat") return {model, "", {8}, 0, sparse_csr, 300, 0, 5e-3};
  return {model, "", {}, 0, sparse_csr, 10, 64, 5e-2};
}

/// CLI11's own splitting drops empty items, so "8,,8" would pass.
std::vector<std::int64_t> widths_from(const std::string& list) {
  std::vector<std::int64_t> found;
  std::istringstream items(list + ',');
  for (std::string item; std::getline(items, item, ',');) {
    if (const std::string problem = count()(item); !problem.empty()) {
      throw CLI::ValidationError("--hidden", problem);
    }
    found.push_back(std::stoll(item));
  }
  return found;
}

void check_flags_suit_model(const CLI::App& command, const TrainSettings& settings) {
  const auto refuse_if = [&](bool is_wrong, std::string_view cause) {
    if (is_wrong) throw ValueError(fmt::format("--model {} {}.", settings.model, cause));
  };
  const bool is_rewired = settings.rewire != "none";
  const bool is_sparse = settings.sparsity != 0 || is_rewired;
  if (settings.model == "linear") {
    refuse_if(command.count("--data") == 0, "needs --data: a LIBSVM file");
    refuse_if(!settings.hidden.empty() || is_sparse || settings.layout != sparse_csr,
              "has one dense layer, on CSR data. Drop --hidden, --sparsity, --layout and --rewire");
  } else if (settings.model == "gcn" || settings.model == "gat") {
    refuse_if(command.count("--data") == 0,
              "needs --data: a folder with adjacency.mtx, features.mtx, labels.txt, train.txt and "
              "test.txt");
    refuse_if(settings.batch != 0 || is_sparse,
              "has dense weights and no batches. Drop --batch, --sparsity and --rewire");
    refuse_if(settings.layout != sparse_csr && settings.layout != sparse_csc &&
                  settings.layout != sparse_coo,
              "takes a --layout of csr, csc or coo");
  }
  refuse_if(settings.model == "cnn" && settings.layout != sparse_coo,
            "has weights of four dimensions, which are coo. Drop --layout");
  refuse_if(settings.model != "linear" && settings.test_data,
            "finds its test data in the folder. Drop --test-data");
  if (settings.sparsity == 0 && is_rewired) {
    throw ValueError("--rewire needs sparse layers. Give a --sparsity above 0, or drop --rewire.");
  }
}

void fill_in_defaults(const CLI::App& command, TrainSettings& settings) {
  const TrainSettings usual = defaults_of(settings.model);
  if (command.count("--data") == 0) settings.data = usual.data;
  if (command.count("--hidden") == 0) settings.hidden = usual.hidden;
  if (command.count("--layout") == 0) settings.layout = usual.layout;
  if (command.count("--sparsity") == 0) {
    settings.sparsity = settings.layout == sparse_semi_structured ? 0.5 : usual.sparsity;
  }
  if (command.count("--epochs") == 0) settings.epochs = usual.epochs;
  if (command.count("--batch") == 0) settings.batch = usual.batch;
  if (command.count("--lr") == 0) settings.lr = usual.lr;
  if (settings.layout == sparse_bsr || settings.layout == sparse_bsc) {
    settings.blocksize = settings.blocksize.value_or(Shape{16, 16});
  } else if (settings.blocksize) {
    throw ValueError("--blocksize needs a --layout of bsr or bsc.");
  }
  check_flags_suit_model(command, settings);
}

void add_output_options(CLI::App& command, TrainSettings& settings) {
  auto* checkpoint =
      command.add_option("--checkpoint", settings.checkpoint,
                         "Save the run here after each test, and on Ctrl-C and SIGTERM");
  command
      .add_option("--checkpoint-seconds", settings.checkpoint_seconds,
                  "Save also whenever this long has passed")
      ->transform(number<double>("a number from 0", [](double value) { return value >= 0; }))
      ->capture_default_str()
      ->needs(checkpoint);
  command.add_flag("--resume", settings.resume, "Go on from the checkpoint, if it exists")
      ->needs(checkpoint);
  command.add_option("--report", settings.report,
                     "Write an HTML page of the curves and the patterns");
}

constexpr const char* train_help_footer = R"(Models:
  mlp     A multilayer perceptron with sparse hidden layers, trained by Adam on standardised pixels.
  cnn     A residual network on the same data: a dense 5 x 5 convolution of stride 2, and then a
          block of two sparse 3 x 3 convolutions for each of --hidden, with Erdos-Renyi-kernel
          densities. Each later block halves the image.
  gcn     A graph convolutional network on D^-1/2 (A + I) D^-1/2, with ReLU, dropout 0.5, and Adam
          with L2 of 5e-4 on the first weight. A self loop in A takes the place of the one in I.
  gat     A graph attention network with 8 heads, ELU, dropout 0.6 on inputs and attention, and Adam
          with L2 of 5e-4. It ignores the edges' weights.
  linear  Logistic regression over whole-number labels, by SparseAdam on CSR rows. A step costs what
          its batch stores, however many features there are. In a checkpoint, row i of weight and
          of scale belongs to index i of the file, and classes lists the labels.

Data:
  mlp and cnn read train- and t10k- images-idx3-ubyte and labels-idx1-ubyte. EMNIST's names work
  too. The default folder is that of Debian's dataset-fashion-mnist.
  gcn and gat keep the features sparse, and divide each row by the sum of its magnitudes.
  linear divides each feature by its largest magnitude.

Sparsity:
  --blocksize is 16x16 by default, and must divide the sizes of each hidden layer.
  --rewire acts every 100 steps, or more often in a short run, until three quarters of the run.

Checkpoints:
  A resumed run ends with the same bits as an unbroken one on that kind of processor.
  Ctrl-C, SIGTERM and SIGHUP save the run at the end of the step. After a kill, a crash or a full
  disk, the previous checkpoint is still whole.
  An existing checkpoint is refused without --resume, so that a run is not overwritten. Other flags
  or other training data are refused too, and each difference is named. --epochs may change, though
  not to fewer than have begun, and the schedules then span the new length.

Under mpirun:
  The processes join as ranks if the launcher sets OMPI_COMM_WORLD_SIZE or PMI_SIZE. The launcher of
  another MPI is refused. --batch counts the examples of all ranks. For batch norm, each rank's part
  must hold two values of each channel. gcn and gat compute the whole graph on every rank, and gain
  no speed.
  Ranks that share cores divide them, unless --threads or OMP_NUM_THREADS is set. Use
  CUDA_VISIBLE_DEVICES to give each its own GPU.
  Rank 0 writes the checkpoint, and every rank reads it to resume. --checkpoint adds one small sum
  to each step. SIGTERM to any rank saves the run. When mpirun itself is stopped, Open MPI leaves
  the ranks about a second for that.

Output:
  Progress goes to standard error. --json prints test_accuracy, loss (for each epoch), train_seconds
  (of the steps only), stored_parameters, dense_parameters, stored_bytes, dense_bytes, device,
  threads, simd, ranks, bytes_per_step and rewiring_bytes to standard output.
  The exit status is 0 on success. It is 2 for a bad flag, a missing or damaged file, or a loss that
  is not finite, and 128 plus the signal's number for a run that a signal stopped.)";

void add_train_options(CLI::App& command, TrainSettings& settings) {
  command.footer(train_help_footer);
  command.final_callback([&] { fill_in_defaults(command, settings); });
  command.add_option("--model", settings.model, "The kind of model")
      ->check(CLI::IsMember({"mlp", "cnn", "gcn", "gat", "linear"}))
      ->capture_default_str();
  command
      .add_option(
          "--data", settings.data,
          "For mlp and cnn, a folder of IDX files, gzipped or not, named as MNIST's are. "
          "For gcn and gat, one with adjacency.mtx, features.mtx, labels.txt, train.txt and "
          "test.txt. For linear, a LIBSVM file")
      ->default_str("Fashion-MNIST");
  command.add_option("--test-data", settings.test_data,
                     "For linear, a LIBSVM file. By default, the one named as --data with test for "
                     "train or with .t added, or else a fifth of the examples");
  command
      .add_option_function<std::string>(
          "--hidden", [&](const std::string& list) { settings.hidden = widths_from(list); },
          "The widths of the hidden layers, or the channels of the residual blocks, between commas")
      ->default_str("1024,1024; cnn 32,64,128; gcn 16; gat 8 for each of 8 heads");
  command
      .add_option("--sparsity", settings.sparsity,
                  "The share of hidden weights left out; 0 is dense")
      ->transform(sparsity_share())
      ->default_str("0.9; semi_structured 0.5; gcn, gat and linear 0");
  add_layout_options(command, settings.layout, settings.blocksize, false,
                     "The layout of the sparse weights, or of the graph. By default csr; cnn coo");
  command.add_option("--rewire", settings.rewire, "How the patterns change during training")
      ->check(CLI::IsMember({"none", "set", "rigl"}))
      ->capture_default_str();
  command.add_option("--epochs", settings.epochs, "Passes over the data")
      ->transform(count())
      ->default_str("10; gcn 200; gat 300");
  command.add_option("--batch", settings.batch, "Examples in a step")
      ->transform(count())
      ->default_str("256; cnn 128; linear 64");
  command
      .add_option("--lr", settings.lr,
                  "Adam's learning rate. It falls along a cosine, except for gcn and gat")
      ->transform(number<double>("a finite number above 0",
                                 [](double value) { return value > 0 && std::isfinite(value); }))
      ->default_str("0.002; cnn and gcn 0.01; gat 0.005; linear 0.05");
  command.add_option("--seed", settings.seed, "The same seed gives the same result")
      ->transform(seed())
      ->capture_default_str();
  add_device_option(command, settings.device);
  add_output_options(command, settings);
}

Answer run_training(const TrainSettings& flags, const Invocation& call) {
  TrainSettings settings = flags;
  settings.ranks = call.ranks;
  std::ostream unheard(nullptr);
  const TrainResult result =
      train(settings, call.ranks.is_first() ? call.console : Console{unheard, unheard});
  return {call.json ? as_json(result) : as_text(result)};
}

}  // namespace

Command train_command(CLI::App& command) {
  return with_flags(command, add_train_options, run_training);
}

std::vector<std::pair<std::string, std::string>> deciding_flags(const TrainSettings& settings) {
  const auto listed = [](const auto& sizes, std::string_view between) {
    return sizes.empty() ? "none" : fmt::format("{}", fmt::join(sizes, between));
  };
  return {{"--model", settings.model},
          {"--hidden", listed(settings.hidden, ",")},
          {"--sparsity", fmt::format("{}", settings.sparsity)},
          {"--layout", short_name(settings.layout)},
          {"--blocksize", listed(settings.blocksize.value_or(Shape()), "x")},
          {"--rewire", settings.rewire},
          {"--batch", settings.batch == 0 ? "all" : std::to_string(settings.batch)},
          {"--lr", fmt::format("{}", settings.lr)},
          {"--seed", std::to_string(settings.seed)}};
}

}  // namespace sievegrad::cli
