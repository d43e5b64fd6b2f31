#include <sievegrad/kernels/detail/compute.h>

#include "fused_kernels.h"
#include "parallel.h"
#include "simd/loops.h"

namespace sievegrad::detail::fused::on_cpu {

using namespace tuned;

Array row_softmax(bool log, const Structure& rows, const Array& x, const Array& dy) {
  const Array in = compute::contiguous(x);
  const Array gradient = dy.defined() ? compute::contiguous(dy) : dy;
  Array out = compute::empty(x.shape(), x.dtype(), cpu);
  if (out.numel() == 0) return out;
  const RaggedSoftmaxLoop loop = ragged_softmax_loop(x.dtype(), dy.defined());
  const View& offsets = rows.offsets.view();
  parallel_ranges(rows.rows, 16 + 4 * x.numel() / rows.rows, [&](Int begin, Int end) {
    loop({log, offsets.dtype, offsets.as<char>() + begin * element_size(offsets.dtype), end - begin,
          in.view().data, dy.defined() ? gradient.view().data : nullptr, out.view().data});
  });
  return out;
}

}  // namespace sievegrad::detail::fused::on_cpu
