#pragma once

// Batches of examples from tensors in memory.

#include <sievegrad/distributed/communicator.h>
#include <sievegrad/ops/autograd.h>

#pragma GCC visibility push(default)
namespace sievegrad::data {

/// Options of `DataLoader`.
struct DataLoaderOptions {
  std::int64_t batch_size = 1;
  /// Draw a new order for each pass.
  bool shuffle = false;
  /// Leave out a last batch that is short.
  bool drop_last = false;
  /// If set, `batch_size` counts the rows of all ranks, and this one gets its part of each batch,
  /// which may be empty. The order is rank 0's, so the start of a pass is a collective.
  std::shared_ptr<distributed::Communicator> communicator{};
};

/// Batches of rows from tensors with equally many: `for (const Tensors& batch : loader)`. A batch
/// of CSR or COO rows costs what those rows store.
class DataLoader {
 public:
  /// A position in one pass over the batches.
  class Iterator {
   public:
    /// One tensor for each of the loader's.
    Tensors operator*() const;
    Iterator& operator++() {
      ++batch_;
      return *this;
    }
    bool operator==(const Iterator& other) const { return batch_ == other.batch_; }

   private:
    friend class DataLoader;
    const DataLoader* loader_ = nullptr;
    Tensor order_;
    std::int64_t batch_ = 0;
  };

  /// The tensors must have equally many rows.
  explicit DataLoader(Tensors tensors, const DataLoaderOptions& options = {});

  /// Batches in one pass.
  std::int64_t size() const;
  /// Starts a pass, which draws a new order if `shuffle` is set.
  Iterator begin() const;
  Iterator end() const;

 private:
  Tensors tensors_;
  DataLoaderOptions options_;
};

}  // namespace sievegrad::data
#pragma GCC visibility pop
