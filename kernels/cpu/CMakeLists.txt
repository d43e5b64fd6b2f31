set(loops simd/band_loops.cpp simd/bitmap_loops.cpp simd/block_loops.cpp simd/half_loops.cpp
          simd/fold_loops.cpp simd/gemm_loops.cpp simd/map_loops.cpp simd/math_loops.cpp
          simd/norm_loops.cpp simd/patch_loops.cpp simd/softmax_loops.cpp simd/strip_loops.cpp
          simd/row_dot_loops.cpp simd/training_loops.cpp simd/transpose_loops.cpp
          simd/two_of_four_int8_loops.cpp simd/two_of_four_loops.cpp simd/extreme_loops.cpp
          simd/head_loops.cpp simd/attention_loops.cpp simd/contender_loops.cpp
          simd/narrow_loops.cpp simd/screening_loops.cpp simd/long_row_loops.cpp
          simd/factor_loops.cpp)
target_sources(sievegrad_kernels PRIVATE
  ${loops} simd/targets.cpp
  attention.cpp band_plans.cpp block_packing.cpp block_parameters.cpp block_sddmm.cpp block_spmm.cpp
  checksum.cpp cpu_backend.cpp elementwise.cpp extremes.cpp gemm.cpp heads.cpp layer_norm.cpp
  masked.cpp matrix.cpp moves.cpp packing.cpp parallel.cpp patch_runs.cpp processor.cpp
  reductions.cpp relu_chain.cpp running_sums.cpp selection.cpp sorting.cpp sparse_bands.cpp
  sparse_convolution.cpp sparse_kernels.cpp sparse_nearly_full.cpp sparse_panels.cpp
  sparse_plan.cpp sparse_vectors.cpp spgemm.cpp training.cpp triangular.cpp two_of_four_floats.cpp
  two_of_four_int8.cpp widening.cpp key_tiles.cpp tiled_attention.cpp sparse_narrow.cpp
  product_selection.cpp sparse_long_rows.cpp front_schedule.cpp host_algebra.cpp multifrontal.cpp
  selected_inversion.cpp substitution.cpp)
# Highway includes each file of loops again for each target, by its path from here.
target_include_directories(sievegrad_kernels PRIVATE .)
target_link_libraries(sievegrad_kernels PRIVATE hwy::hwy)
# The tests spend their time here, so a debug build optimises this layer further than the others.
target_compile_options(sievegrad_kernels PRIVATE $<$<CONFIG:Debug>:-O1>)

# Where the processor has fused multiply-adds, this keeps a vector loop, its scalar tail and the
# reference kernel rounding alike.
target_compile_options(sievegrad_kernels PRIVATE -ffp-contract=off)

# These let loops with square roots and selections vectorise, and change no result.
set_source_files_properties(${loops} TARGET_DIRECTORY sievegrad_kernels PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
