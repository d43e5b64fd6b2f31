#pragma once

// All that the library knows of the MPI module, which uses no symbol of the library.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace sievegrad::detail {

/// On the host's memory. Failures are DistributedErrors.
class MpiModule {
 public:
  virtual ~MpiModule() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Those of this machine that may run on one of this rank's cores, itself included.
  virtual int ranks_on_these_cores() const = 0;

  /// Gives a function that waits. `memory` is held until then, or for ever if it is never called.
  virtual std::function<void()> start_sum(const void* own, void* sum, std::int64_t count,
                                          bool is_double, std::shared_ptr<void> memory) = 0;
  virtual void broadcast(void* bytes, std::int64_t count) = 0;
  virtual void gather(const void* own, void* all, const std::vector<std::int64_t>& counts) = 0;
};

/// The module's only export, called once.
extern "C" [[gnu::visibility("default")]] MpiModule* sievegrad_mpi_module();

}  // namespace sievegrad::detail
