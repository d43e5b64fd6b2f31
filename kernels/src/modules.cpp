#include <dlfcn.h>
#include <sievegrad/kernels/detail/modules.h>

namespace sievegrad::detail {

std::filesystem::path module_path(const char* file_name) {
  namespace fs = std::filesystem;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_path), &self);
  std::error_code unreadable;
  fs::path beside = fs::weakly_canonical(self.dli_fname, unreadable);
  beside.replace_filename(file_name);
  if (fs::exists(beside, unreadable)) return beside;
  // A program that has this code linked in sits in bin/, and the module in lib/.
  const fs::path prefix =
      fs::read_symlink("/proc/self/exe", unreadable).parent_path().parent_path();
  const fs::path in_prefix = prefix / "lib" / file_name;
  return fs::exists(in_prefix, unreadable) ? in_prefix : beside;
}

}  // namespace sievegrad::detail
