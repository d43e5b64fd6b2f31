#include <sievegrad/data/data_loader.h>
#include <sievegrad/distributed/detail/link.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/shaping.h>

namespace sievegrad::data {

using namespace detail;

DataLoader::DataLoader(Tensors tensors, const DataLoaderOptions& options)
    : tensors_(std::move(tensors)), options_(options) {
  const ErrorScope scope("DataLoader");
  check_at_least("batch_size", options.batch_size, 1);
  if (tensors_.empty()) fail<ValueError>("needs at least one tensor.");
  for (Tensor& x : tensors_) {
    if (x.dim() == 0 || x.size(0) != tensors_[0].size(0)) {
      fail<ShapeError>("shapes {} and {} must start with the same count of rows.",
                       tensors_[0].shape(), x.shape());
    }
    x = x.contiguous();  // Once, since picking rows would otherwise copy it for every batch.
  }
}

std::int64_t DataLoader::size() const {
  const Int rows = tensors_[0].size(0);
  const bool has_short_batch = !options_.drop_last && rows % options_.batch_size != 0;
  return rows / options_.batch_size + (has_short_batch ? 1 : 0);
}

DataLoader::Iterator DataLoader::begin() const {
  Iterator first;
  first.loader_ = this;
  const Int rows = tensors_[0].size(0);
  const TensorOptions options{.device = tensors_[0].device()};
  RngState common;
  std::optional<DrawingFrom> drawing;
  if (options_.communicator) {
    Link link(*options_.communicator);
    link.check_same({{"the DataLoader's data",
                      fmt::format("{} rows in batches of {}", rows, options_.batch_size)}});
    drawing.emplace(common = link.first_ranks_random_state());
  }
  first.order_ = options_.shuffle ? randperm(rows, options) : arange(rows, options);
  return first;
}

DataLoader::Iterator DataLoader::end() const {
  Iterator last;
  last.loader_ = this;
  last.batch_ = size();
  return last;
}

Tensors DataLoader::Iterator::operator*() const {
  const Int batch_size = loader_->options_.batch_size;
  const Int start = batch_ * batch_size;
  Tensor rows = narrow(order_, 0, start, std::min(batch_size, order_.size(0) - start));
  if (const auto& ranks = loader_->options_.communicator) {
    // The first ranks take what is left over, since rank 0's buffers are the ones that are saved.
    const auto bound = [&](Int rank) {
      return rank * (rows.size(0) / ranks->size()) + std::min(rank, rows.size(0) % ranks->size());
    };
    rows = rows.index({Slice{bound(ranks->rank()), bound(ranks->rank() + 1)}});
  }
  Tensors batch;
  for (const Tensor& x : loader_->tensors_)
    batch.push_back(index_select(x, 0, rows.to(x.device())));
  return batch;
}

}  // namespace sievegrad::data
