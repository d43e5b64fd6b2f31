#pragma once

// The exceptions that sievegrad throws.

#include <stdexcept>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The base of everything that sievegrad throws. Messages start with the operation's name.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument outside the range that the operation accepts.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// Shapes that do not fit together.
class ShapeError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// An index or a dimension out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A dtype that the operation does not accept.
class DTypeError : public Error {
 public:
  using Error::Error;
};

/// A layout that the operation does not accept, or accepts only by turning it dense.
class LayoutError : public Error {
 public:
  using Error::Error;
};

/// Mixed devices, or a device that is missing or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A gradient that cannot be computed, or a write that would make one wrong.
class AutogradError : public Error {
 public:
  using Error::Error;
};

/// A file that is missing or damaged.
class IoError : public Error {
 public:
  using Error::Error;
};

/// Something that a program cannot hold, or inputs that do not suit one.
class ExportError : public Error {
 public:
  using Error::Error;
};

/// An allocation that failed. The process stays usable.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace sievegrad
#pragma GCC visibility pop
