sievegrad_layer(nn
  USES sievegrad_ops
  SOURCES src/clipping.cpp src/data_loader.cpp src/image_layers.cpp src/init.cpp src/layers.cpp
          src/lr_scheduler.cpp src/module.cpp src/multi_head_attention.cpp src/optimizer.cpp
          src/optimizers.cpp src/recurrent.cpp src/rewiring.cpp src/sparsify.cpp
          src/sparsity_schedules.cpp src/transformer.cpp src/unstored_gradients.cpp
          src/groups.cpp src/summary.cpp src/summary_table.cpp)

add_subdirectory(distributed)
