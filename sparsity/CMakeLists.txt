sievegrad_layer(sparsity
  USES sievegrad_optim
  SOURCES src/filter_gradient.cpp src/groups.cpp src/rewiring.cpp src/schedules.cpp
          src/sparsify.cpp src/unstored_gradients.cpp)
