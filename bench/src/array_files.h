#pragma once

// Arrays as files of their bare elements, which is how workers.py hands them over.

#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

namespace sievegrad::bench {

template <class T>
std::vector<T> read_array(const std::filesystem::path& path) {
  std::vector<T> items(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(items.data()), std::ssize(items) * std::streamsize{sizeof(T)});
  return items;
}

template <class T>
void write_array(const std::filesystem::path& path, std::span<const T> items) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(items.data()),
             std::ssize(items) * std::streamsize{sizeof(T)});
}

}  // namespace sievegrad::bench
