// docs/support.md is what the table of operations does when it runs.

#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

constexpr std::array layouts{
    strided, sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc, sparse_semi_structured};

std::string label(Layout layout) {
  if (layout == strided) return "strided";
  if (layout == sparse_semi_structured) return "2:4";
  std::string name = to_string(layout).substr(std::string("sparse_").size());
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  return name;
}

std::string support_page() {
  std::map<std::string, std::map<Layout, std::set<std::string>>> seen;
  std::map<std::string, std::set<Layout>> refused;
  std::map<std::string, std::string> with_masks;
  std::string cpu_only;
  for (const OpCase& op : all_cases()) {
    const std::string name = op.name.substr(0, op.name.find('/'));
    if (op.cpu_only) cpu_only += (cpu_only.empty() ? "`" : ", `") + op.name + "`";
    if (op.takes_masks) with_masks[name] = op.takes_sparse_masks ? "yes" : "strided";
    for (const Sample& sample : op.samples) {
      for_each_layout(sample, float64, [&](const Tensors& inputs, PlainIn) {
        seen[name][first_sparse(inputs).layout()].insert(label(op.call(inputs).layout()));
      });
    }
    for (const ExpectedError& error : op.errors) {
      for_each_layout(error.inputs, float64, [&](const Tensors& inputs, PlainIn) {
        refused[name].insert(first_sparse(inputs).layout());
      });
    }
  }
  std::string page =
      "# Operations by layout\n\n"
      "`make support-table` writes this page by running the tests' table of operations. A column "
      "is the\n"
      "layout of the first sparse operand, and a cell lists the layouts of the results. Each cell "
      "is\n"
      "checked against a plain implementation in four floating dtypes and, where it has a "
      "gradient, by\n"
      "gradcheck to second order. \"Refused\" is an error that names the way out.\n"
      "2:4 holds matrices alone, and those of its results that are CSC come from its transpose.\n"
      "The last column says whether it takes masked tensors: any, or strided ones. "
      "[sparse.md](sparse.md) "
      "and\n"
      "[masked.md](masked.md) give the rules.\n\n| Operation |";
  for (const Layout layout : layouts) page += " " + label(layout) + " |";
  page += " Masked |\n|---|---|---|---|---|---|---|---|---|\n";
  for (auto& [name, results] : seen) {
    page += "| `" + name + "` |";
    for (const Layout layout : layouts) {
      std::string cell;
      for (const std::string& result : results[layout]) cell += (cell.empty() ? "" : ", ") + result;
      page += " " + (cell.empty() && refused[name].contains(layout) ? "refused" : cell) + " |";
    }
    page += " " + (with_masks.contains(name) ? with_masks[name] : "refused") + " |\n";
  }
  return page +
         "\nAll of these run on CUDA too, but for these methods, which raise a `DeviceError`:\n" +
         cpu_only + ". That goes for `linalg.inv` and strided `linalg.solve` only above 64 rows.\n";
}

TEST(SupportTable, IsCurrent) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "The page does not depend on the device.";
  const std::string page = support_page();
  if (std::getenv("SIEVEGRAD_WRITE_DOCS") != nullptr) std::ofstream(SIEVEGRAD_SUPPORT_PAGE) << page;
  std::ostringstream written;
  written << std::ifstream(SIEVEGRAD_SUPPORT_PAGE).rdbuf();
  EXPECT_TRUE(written.str() == page) << "Run make support-table.";
}

}  // namespace
}  // namespace sievegrad::test
