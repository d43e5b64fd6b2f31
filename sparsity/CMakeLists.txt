sievegrad_layer(sparsity
  USES sievegrad_optim
  SOURCES src/groups.cpp src/rewiring.cpp src/schedules.cpp src/sparsify.cpp
          src/unstored_gradients.cpp)
