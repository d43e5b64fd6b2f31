#include "matrix.h"

#include <cstring>
#include <utility>

namespace sievegrad::detail::tuned {
namespace {

template <class Word>
void copy_words(Matrix from, Matrix to) {
  constexpr Int size = sizeof(Word);
  for (Int i = 0; i < to.rows; ++i) {
    const char* in = from.data + i * from.row_step;
    char* out = to.data + i * to.row_step;
    if (from.column_step == 0 && to.column_step == size) {
      Word word = 0;
      std::memcpy(&word, in, size);
      for (Int j = 0; j < to.columns; ++j) std::memcpy(out + j * size, &word, size);
    } else {
      for (Int j = 0; j < to.columns; ++j) {
        std::memmove(out + j * to.column_step, in + j * from.column_step, size);
      }
    }
  }
}

}  // namespace

void copy_matrix(Matrix from, Matrix to) {
  if (to.rows > 1 && (to.columns == 1 || to.row_step < to.column_step)) {
    from = from.transposed();
    to = to.transposed();
  }
  const Int size = to.size;
  if (to.column_step == size && from.column_step == size) {
    if (to.row_step == to.columns * size && from.row_step == to.row_step) {
      to.columns *= std::exchange(to.rows, 1);
    }
    for (Int i = 0; i < to.rows; ++i) {
      std::memmove(to.panel().row(i), from.panel().row(i), to.columns * size);
    }
  } else if (to.column_step == size && from.row_step == size && from.column_step != 0 &&
             size >= 4) {
    transpose_loop(size)(from.transposed().panel(), to.columns, to.rows, to.panel());
  } else {
    with_word_of_size(size, [&]<class Word>(Word) { copy_words<Word>(from, to); });
  }
}

void pack(const Matrix& from, Panel to) {
  if (from.columns * from.size < to.pitch) std::memset(to.data, 0, from.rows * to.pitch);
  copy_matrix(from, from.laid_on(to));
}

}  // namespace sievegrad::detail::tuned
