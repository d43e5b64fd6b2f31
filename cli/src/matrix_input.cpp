#include "matrix_input.h"

#include <sievegrad/io/detail/matrix_files.h>

namespace sievegrad::cli {

void add_format_flags(CLI::App& command, FormatFlags& flags) {
  io::EdgeListOptions& edges = flags.edges;
  for (CLI::Option* option : {
           command.add_option("--source", edges.source, "The column of the sources"),
           command.add_option("--target", edges.target, "The column of the targets"),
           command.add_option("--weight", edges.weight, "The column of the weights"),
           command.add_flag_callback(
               "--unweighted", [&edges] { edges.weighted = false; }, "Make every edge 1"),
           command
               .add_option("--columns", edges.columns,
                           "Names for all the columns, such as source,target,weight,time")
               ->delimiter(',')
               ->allow_extra_args(false),
           command.add_flag_function(
               "--header,!--no-header", [&edges](std::int64_t count) { edges.header = count > 0; },
               "Whether the first line is a header, where the file does not show it"),
           command.add_flag("--names", flags.names,
                            "Take nodes as names, and number them in order of first appearance"),
       }) {
    option->group("Edge lists");
  }
  command.add_flag("--multilabel", flags.multilabel, "A line has any number of classes, as in 2,7")
      ->group("LIBSVM");
}

void check_format_flags(const FormatFlags& flags, std::optional<io::Format> format) {
  const io::EdgeListOptions& edges = flags.edges;
  if (format != io::Format::Edges &&
      (edges.source || edges.target || edges.weight || !edges.weighted || !edges.columns.empty() ||
       edges.header.has_value() || flags.names)) {
    throw ValueError(
        "--source, --target, --weight, --unweighted, --columns, --header and --names are for edge "
        "lists. If the file is one, add --format edges.");
  }
  if (format != io::Format::Libsvm && flags.multilabel) {
    throw ValueError("--multilabel is for LIBSVM files. If the file is one, add --format libsvm.");
  }
}

MatrixInput read_matrix_input(const std::string& file, const io::ReadOptions& options,
                              const FormatFlags& flags, bool needs_others) {
  const io::Format format =
      options.format ? *options.format
                     : detail::format_implied_by(file).value_or(io::Format::MatrixMarket);
  check_format_flags(flags, format);
  if (options.name && format != io::Format::Npz) {
    throw ValueError("--name and --tensor are for .npz and safetensors files. Drop it.");
  }
  const DType dtype = options.dtype.value_or(float64);
  if (format == io::Format::Libsvm && (needs_others || flags.multilabel)) {
    const io::LibsvmData data =
        io::read_libsvm(file, {.dtype = dtype, .multilabel = flags.multilabel});
    return {data.features, "labels", "features",
            io::Dict{{"labels", data.labels}, {"query_ids", data.query_ids}}};
  }
  if (format != io::Format::Edges) {
    return {io::read_matrix(file, options), format == io::Format::Libsvm ? "labels" : ""};
  }
  io::EdgeListOptions edges = flags.edges;
  edges.dtype = dtype;
  if (!flags.names) return {io::read_edges(file, edges)};
  const io::NamedEdges named = io::read_named_edges(file, edges);
  return {named.matrix, "names", "matrix",
          io::Dict{{"names", io::List(named.names.begin(), named.names.end())}}};
}

}  // namespace sievegrad::cli
