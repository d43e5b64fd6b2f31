#pragma once

// The whole public API. <sievegrad/eigen.h> is apart, since it needs Eigen.

#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/error.h>
#include <sievegrad/core/memory.h>
#include <sievegrad/core/tensor.h>
#include <sievegrad/gradcheck/gradcheck.h>
#include <sievegrad/io/idx.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/kernels/cuda.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/kernels/runtime.h>
#include <sievegrad/linalg/solve.h>
#include <sievegrad/nn/clipping.h>
#include <sievegrad/nn/data_loader.h>
#include <sievegrad/nn/functional.h>
#include <sievegrad/nn/init.h>
#include <sievegrad/nn/layers.h>
#include <sievegrad/nn/lr_scheduler.h>
#include <sievegrad/nn/module.h>
#include <sievegrad/nn/optimizer.h>
#include <sievegrad/nn/rewiring.h>
#include <sievegrad/nn/sparsity_schedules.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/print.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
