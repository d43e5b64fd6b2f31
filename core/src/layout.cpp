#include <sievegrad/core/layout.h>

namespace sievegrad {

std::string to_string(Layout layout) {
  switch (layout) {
    case Layout::Strided: return "strided";
    case Layout::SparseCsr: return "sparse_csr";
    case Layout::SparseCsc: return "sparse_csc";
    case Layout::SparseCoo: return "sparse_coo";
    case Layout::SparseBsr: return "sparse_bsr";
    case Layout::SparseBsc: return "sparse_bsc";
    case Layout::SparseSemiStructured: return "sparse_semi_structured";
  }
  return "unknown";
}

}  // namespace sievegrad
