#pragma once

// The error for a missing file. Other faults of files throw its base class, IoError.

#include <sievegrad/core/error.h>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// A file to be read does not exist.
class FileNotFoundError : public IoError {
 public:
  using IoError::IoError;
};

}  // namespace sievegrad::io
#pragma GCC visibility pop
