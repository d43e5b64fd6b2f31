#pragma once

// A sparse product either follows its entries, or expands the matrix a slab at a time and calls
// cuBLAS.
//
// A slab takes at most 512 KiB for each multiprocessor, and a matrix of which fewer than 64 rows
// would fit is never expanded. The rule reads only the shapes, the dtype, the density and the GPU's
// properties, so a program takes the same route on every run.

#include "gpu.h"

namespace sievegrad::detail::gpu {

/// Slabs hold whole lines, each padded to this many elements so that cuBLAS finds it aligned.
inline constexpr Int slab_padding = 8;

/// How many of `lines` lines, of `length` elements each, a slab takes. It is 0 if the scratch
/// memory's cap leaves too few for cuBLAS to be fast.
Int slab_lines(const Gpu& gpu, Int lines, Int length, DType dtype);

/// The parameter "expand", whose usual choice comes from a model of both routes' times.
KernelParameter route_parameter(const Gpu& gpu, const BlockProblem& problem);

}  // namespace sievegrad::detail::gpu
