#pragma once

// Another library's writes to CPU memory that it shares with us leave the storage's version as it
// was. They are found by checksums, which only shared memory pays for.

#include <sievegrad/core/detail/array.h>

#include <optional>

namespace sievegrad::detail {

/// Of the elements of an array in host memory.
std::uint64_t checksum_of(const Array& x);
/// A number that changes when the contents of `x` do: a count of writes, or a checksum.
std::uint64_t write_stamp(const Array& x);
/// Whether anyone has changed the elements of `view` since they had this stamp.
bool is_written_since(const std::shared_ptr<Storage>& storage, const View& view,
                      std::uint64_t stamp);

/// Exists for as long as another library can write to an array of ours.
class Loan {
 public:
  explicit Loan(const Array& x);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  /// Whether the array has changed under a graph that saved it before this loan began.
  bool was_written() const;

 private:
  Array values_;
  std::uint64_t version_;
  std::optional<std::uint64_t> checksum_;  ///< Unset if no graph had saved the storage.
};

}  // namespace sievegrad::detail
