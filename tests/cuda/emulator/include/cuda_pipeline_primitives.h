#pragma once

#include <simt.h>

inline void __pipeline_memcpy_async(void* target, const void* source, std::size_t bytes) {
  simt::start_copy(target, source, bytes);
}

inline void __pipeline_commit() { simt::close_copy_group(); }

inline void __pipeline_wait_prior(std::size_t left_pending) { simt::finish_copies(left_pending); }
