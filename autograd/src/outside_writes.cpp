#include <pthread.h>
#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/checksum.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace sievegrad::detail {
namespace {

/// Tells a stamp that is a checksum from one that is a version.
constexpr std::uint64_t checksum_flag = std::uint64_t{1} << 63;

/// The live loans of each storage.
struct LoanTable {
  std::mutex mutex;
  std::unordered_map<const Storage*, std::unordered_set<const Loan*>> of;
};

/// Spares most programs the table's lock.
constinit std::atomic<bool> any_loans = false;

LoanTable& loan_table() {
  // Never destroyed, since other libraries may end their loans after main has ended.
  static constinit Once<LoanTable> table;
  return table.get([] { return new LoanTable; });
}

void unlock_loans() { loan_table().mutex.unlock(); }

/// A fork waits for the lock, so that the child gets the table whole.
[[maybe_unused]] const int loans_watch =
    pthread_atfork([] { loan_table().mutex.lock(); }, unlock_loans, unlock_loans);

bool is_lent(const Storage& storage) {
  if (!any_loans) return false;
  LoanTable& table = loan_table();
  const std::lock_guard lock(table.mutex);
  return table.of.contains(&storage);
}

bool is_written_through_loan(const Storage& storage) {
  if (!any_loans) return false;
  LoanTable& table = loan_table();
  const std::lock_guard lock(table.mutex);
  const auto found = table.of.find(&storage);
  return found != table.of.end() && std::ranges::any_of(found->second, &Loan::was_written);
}

}  // namespace

std::uint64_t checksum_of(const Array& x) {
  Array read = without_repeats(x);
  if (extent(read.view()) > read.numel()) read = compute::clone(read);  // Gaps may change freely.
  const Int bytes = extent(read.view()) * element_size(x.dtype());
  return checksum_of_bytes(read.view().as<char>(), bytes) | checksum_flag;
}

std::uint64_t write_stamp(const Array& x) {
  const Storage& storage = x.storage();
  const bool is_shared = (storage.is_borrowed || is_lent(storage)) &&
                         compute::properties(storage.device).has_host_memory;
  return is_shared ? checksum_of(x) : storage.version.load();
}

bool is_written_since(const std::shared_ptr<Storage>& storage, const View& view,
                      std::uint64_t stamp) {
  if ((stamp & checksum_flag) != 0) return checksum_of({storage, view}) != stamp;
  return storage->version != stamp || is_written_through_loan(*storage);
}

Loan::Loan(const Array& x) : values_(x.alias()), version_(x.storage().version) {
  const Storage& storage = x.storage();
  if (storage.is_borrowed || !compute::properties(storage.device).has_host_memory) return;
  if (storage.saved_count > 0) checksum_ = checksum_of(x);
  LoanTable& table = loan_table();
  const std::lock_guard lock(table.mutex);
  table.of[&storage].insert(this);
  any_loans = true;
}

Loan::~Loan() {
  Storage& storage = values_.storage();
  try {
    if (storage.saved_count > 0 && was_written()) ++storage.version;
  } catch (const std::exception&) {
    ++storage.version;  // Without memory for the comparison, a write cannot be ruled out.
  }
  LoanTable& table = loan_table();
  const std::lock_guard lock(table.mutex);
  const auto found = table.of.find(&storage);
  if (found == table.of.end()) return;
  found->second.erase(this);
  if (found->second.empty()) table.of.erase(found);
  any_loans = !table.of.empty();
}

bool Loan::was_written() const {
  // After a write of our own, what was saved before it is known to be stale anyway.
  return checksum_ && values_.storage().version == version_ && checksum_of(values_) != *checksum_;
}

}  // namespace sievegrad::detail
