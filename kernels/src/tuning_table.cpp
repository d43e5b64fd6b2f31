#include <fcntl.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/tuning_table.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

namespace sievegrad::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view table_format = "sievegrad tuning table";
/// It is in the file's name too, so that two versions of the library leave each other's alone.
constexpr int table_version = 1;
/// Room for some ten thousand entries.
constexpr std::uintmax_t largest_table = 16 << 20;

using Choices = std::map<std::string, Int>;
/// By hardware, and then by problem.
using TuningTable = std::map<std::string, std::map<std::string, Choices>>;

void warn_of_table(const std::string& what, const std::string& why) {
  const std::string line =
      fmt::format("sievegrad: warning: ignoring {} {}: {}. Tune again, or delete the file.\n", what,
                  tuning_file().string(), why);
  std::fputs(line.c_str(), stderr);
}

double nearest_power_of_two(double x) { return std::exp2(std::round(std::log2(x))); }

std::string table_key(const BlockProblem& p) {
  const double entries = static_cast<double>(p.rows) * static_cast<double>(p.columns);
  const Int stored = std::max<Int>(p.stored, 1) * p.block_height * p.block_width;
  const char* layout =
      p.is_unstructured ? (p.transposed ? "csc" : "csr") : (p.transposed ? "bsc" : "bsr");
  return fmt::format("{} {} {} {}x{} block {}x{} density 1/{} width {} {}",
                     p.kernel == BlockKernel::Spmm ? "spmm" : "sddmm", to_string(p.dtype), layout,
                     p.rows, p.columns, p.block_height, p.block_width,
                     nearest_power_of_two(entries / static_cast<double>(stored)),
                     nearest_power_of_two(static_cast<double>(p.width)),
                     p.column_major ? "column-major" : "row-major");
}

/// Empty, with a warning, if the file cannot be used.
TuningTable read_tuning_table(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return {};
  std::string problem = "it is damaged";
  try {
    if (fs::file_size(path) <= largest_table) {
      const json file = json::parse(std::ifstream(path));
      if (!file.contains("format") || file.at("format").get<std::string>() != table_format) {
        problem = "it is some other kind of file";
      } else if (file.at("version").get<double>() != table_version) {
        problem = fmt::format("its version is not {}", table_version);
      } else {
        return file.at("hardware").get<TuningTable>();
      }
    }
  } catch (const json::exception&) {
    problem = "it is damaged";
  } catch (const fs::filesystem_error&) {
    problem = "it cannot be read";
  }
  warn_of_table("the tuning table", problem);
  return {};
}

/// The table as this process knows it.
class LoadedTable {
 public:
  static LoadedTable& instance() {
    static constinit Once<LoadedTable> table;  // Outlives every tensor.
    return table.get([] { return new LoadedTable; });
  }

  std::vector<Int> find(Backend& kernels, const BlockProblem& problem) {
    if (is_empty_) return {};
    const std::string hardware = kernels.hardware();
    const std::string key = table_key(problem);
    const std::lock_guard lock(mutex_);
    auto& entries = table_[hardware];
    const auto entry = entries.find(key);
    if (entry == entries.end()) return {};
    std::vector<Int> tuning;
    for (const KernelParameter& parameter : kernels.parameters(problem)) {
      const auto choice = entry->second.find(parameter.name);
      // A kernel may have gained a parameter since the entry was stored.
      if (choice == entry->second.end()) {
        tuning.push_back(parameter.usual);
        continue;
      }
      if (!std::ranges::count(parameter.choices, choice->second)) {
        warn_of_table("an entry of", fmt::format("\"{}\" has no valid {}", key, parameter.name));
        entries.erase(entry);
        return {};
      }
      tuning.push_back(choice->second);
    }
    return tuning;
  }

  void replace(TuningTable table) {
    const std::lock_guard lock(mutex_);
    table_.swap(table);
    is_empty_ = table_.empty();
  }

 private:
  LoadedTable() { replace(read_tuning_table(tuning_file())); }

  Mutex mutex_;
  TuningTable table_;
  std::atomic<bool> is_empty_;
};

[[noreturn]] void fail_to_store(const fs::path& path, const std::string& why) {
  fail<IoError>("cannot write {}: {}. Set SIEVEGRAD_CACHE_DIR to a folder that can be written.",
                path.string(), why);
}

/// Keeps other writers out, in this process too. The system lets go if the holder dies.
class WriterLock {
 public:
  explicit WriterLock(const fs::path& path)
      : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (file_ < 0) fail_to_store(path, std::strerror(errno));
    while (flock(file_, LOCK_EX) != 0) {
      if (errno == EINTR) continue;
      const std::string why = std::strerror(errno);
      close(file_);
      fail_to_store(path, why);
    }
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock() {
    flock(file_, LOCK_UN);  // A forked child would keep the lock past `close`.
    close(file_);
  }

 private:
  int file_;
};

/// Readers take no lock, so they must only ever see a whole file.
void write_tuning_table(const TuningTable& table, const fs::path& path) {
  const fs::path draft = fs::path(path) += ".new";
  std::ofstream file(draft);
  file << json{{"format", table_format}, {"version", table_version}, {"hardware", table}}.dump(1)
       << '\n';
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) fs::rename(draft, path, error);
  if (file && !error) return;
  const std::string why = error.message();
  fs::remove(draft, error);
  fail_to_store(path, why);
}

}  // namespace

fs::path tuning_file() {
  const std::string name = fmt::format("tuning-v{}.json", table_version);
  for (const auto& [variable, below] : {std::pair{"SIEVEGRAD_CACHE_DIR", ""},
                                        {"XDG_CACHE_HOME", "sievegrad"},
                                        {"HOME", ".cache/sievegrad"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / below / name;
  }
  return {};
}

std::vector<Int> stored_tuning(Backend& kernels, const BlockProblem& problem) {
  return LoadedTable::instance().find(kernels, problem);
}

void store_tuning(Backend& kernels, const BlockProblem& problem, Tuning tuning) {
  Choices choices;
  for (const KernelParameter& parameter : kernels.parameters(problem)) {
    choices.emplace(parameter.name, tuning[choices.size()]);
  }
  const fs::path path = tuning_file();
  if (path.empty()) fail_to_store("the tuning table", "HOME is not set");
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_to_store(path, error.message());

  const WriterLock lock(fs::path(path) += ".lock");
  TuningTable table = read_tuning_table(path);
  table[kernels.hardware()][table_key(problem)] = std::move(choices);
  write_tuning_table(table, path);
  LoadedTable::instance().replace(std::move(table));
}

}  // namespace sievegrad::detail
