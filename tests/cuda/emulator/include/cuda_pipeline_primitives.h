#pragma once

#include <simt.h>

#include <cstdlib>

inline void __pipeline_memcpy_async(void* target, const void* source, std::size_t bytes) {
  simt::start_copy(target, source, bytes);
}

inline void __pipeline_commit() {}

inline void __pipeline_wait_prior(std::size_t left_pending) {
  if (left_pending != 0) std::abort();  // Groups of copies are not emulated.
  simt::finish_copies();
}
