sievegrad_layer(optim
  USES sievegrad_distributed
  SOURCES src/lr_scheduler.cpp src/optimizer.cpp src/optimizers.cpp)
