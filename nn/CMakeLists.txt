sievegrad_layer(nn
  USES sievegrad_ops
  SOURCES src/clipping.cpp src/data_loader.cpp src/init.cpp src/layers.cpp src/lr_scheduler.cpp
          src/module.cpp src/optimizer.cpp src/optimizers.cpp src/rewiring.cpp
          src/sparsity_schedules.cpp src/unstored_gradients.cpp)
