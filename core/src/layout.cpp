#include <sievegrad/core/layout.h>

namespace sievegrad {

std::string to_string(Layout layout) {
  switch (layout) {
    case Layout::Strided: return "strided";
    case Layout::SparseCsr: return "sparse_csr";
    case Layout::SparseCsc: return "sparse_csc";
  }
  return "unknown";
}

}  // namespace sievegrad
