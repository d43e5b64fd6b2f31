#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {

/// Scratch space in pieces of one size, such as one for each thread. No two share a cache line.
class Pieces {
 public:
  Pieces(Int count, Int bytes) : bytes_(round_up(bytes, cache_line)), space_(count * bytes_) {}
  char* operator[](Int piece) const { return space_.data() + piece * bytes_; }

 private:
  Int bytes_;
  HostBuffer<char> space_;
};

}  // namespace sievegrad::detail::tuned
