#include <dlfcn.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/distributed/communicator.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/modules.h>
#include <sievegrad/kernels/runtime.h>

#include <climits>
#include <cstdlib>

#include "mpi_module.h"

namespace sievegrad::distributed {
namespace {

using namespace detail;

MpiModule& load_mpi() {
  const std::filesystem::path path = module_path(SIEVEGRAD_MPI_MODULE_NAME);
  // Global, since Open MPI's plug-ins look for its symbols there. Never closed.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "sievegrad_mpi_module");
  if (entry == nullptr) {
    fail<DistributedError>(
        "the MPI module does not load ({}). Install MPI, such as Debian's libopenmpi-dev, and then "
        "build sievegrad again.",
        dlerror());
  }
  return *reinterpret_cast<decltype(&sievegrad_mpi_module)>(entry)();
}

/// MPI is given the host's memory alone.
Array vector_on_host(const Tensor& x, bool is_summed) {
  const bool has_dtype =
      is_summed ? x.dtype() == float32 || x.dtype() == float64 : x.dtype() == uint8;
  if (x.is_sparse() || x.dim() != 1 || !has_dtype) {
    fail<ValueError>("takes a strided vector of {}, but received {} {} {}.",
                     is_summed ? "float32 or float64" : "uint8", x.layout(), x.dtype(), x.shape());
  }
  return compute::contiguous(compute::transfer(values_of(x), cpu));
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    if (std::getenv("OMP_NUM_THREADS") == nullptr)
      set_num_threads(std::max(get_num_threads() / module_.ranks_on_these_cores(), 1));
  }

  int rank() const override { return module_.rank(); }
  int size() const override { return module_.size(); }

  std::function<Tensor()> start_sum(const Tensor& own) override {
    const ErrorScope scope("start_sum");
    check_not_forked();
    // Not in place, for which Open MPI would send the whole vector up and down a tree.
    const Array terms = vector_on_host(own, true);
    const Array sum = compute::empty(terms.shape(), terms.dtype(), cpu);
    auto wait =
        module_.start_sum(terms.view().data, sum.view().data, sum.numel(), sum.dtype() == float64,
                          std::make_shared<std::pair<Array, Array>>(terms, sum));
    return [this, wait = std::move(wait), sum, device = own.device()] {
      check_not_forked();
      wait();
      return wrap(compute::transfer(sum, device));
    };
  }

  Tensor broadcast(const Tensor& bytes) override {
    const ErrorScope scope("broadcast");
    check_not_forked();
    const Array held = vector_on_host(bytes, false);
    module_.broadcast(held.view().data, held.numel());
    return wrap(compute::transfer(held, bytes.device()));
  }

  Tensor gather(const Tensor& bytes, const std::vector<Int>& counts) override {
    const ErrorScope scope("gather");
    check_not_forked();
    const Array own = vector_on_host(bytes, false);
    bool fits = std::ssize(counts) == size() && counts[rank()] == own.numel();
    Int total = 0;
    for (const Int count : counts)
      fits = fits && count >= 0 && !__builtin_add_overflow(total, count, &total);
    if (!fits) {
      fail<ValueError>("needs a count for each of the {} ranks, with {} for this one.", size(),
                       own.numel());
    }
    const Array all = compute::empty(total, uint8, cpu);
    module_.gather(own.view().data, all.view().data, counts);
    return wrap(compute::transfer(all, bytes.device()));
  }

 private:
  /// A child would speak in its parent's name, and may find the module's lock held.
  void check_not_forked() const {
    if (this_process == process_) return;
    fail<DistributedError>(
        "a forked child is no rank. Leave collectives to the process that forked.");
  }

  MpiModule& module_ = load_mpi();
  pid_t process_ = getpid();
};

}  // namespace

int launched_ranks() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* text = std::getenv(variable);
    const long count = text == nullptr ? 1 : std::strtol(text, nullptr, 10);
    if (count > 1) return static_cast<int>(std::min<long>(count, INT_MAX));
  }
  return 1;
}

std::shared_ptr<Communicator> mpi_world() {
  const ErrorScope scope("mpi_world");
  static constinit Once<const std::shared_ptr<Communicator>> once;
  const std::shared_ptr<Communicator>& world = once.get(
      [] { return new std::shared_ptr<Communicator>(std::make_shared<MpiCommunicator>()); });
  // Under another MPI's launcher, each process would train alone as rank 0 of 1.
  if (const int launched = launched_ranks(); launched > 1 && launched != world->size()) {
    fail<DistributedError>(
        "{} processes were started, but MPI sees {}. Use the mpirun of the MPI that sievegrad was "
        "built with.",
        launched, world->size());
  }
  return world;
}

}  // namespace sievegrad::distributed
