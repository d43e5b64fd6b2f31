sievegrad_layer(optim
  USES sievegrad_distributed
  SOURCES src/loaded_state.cpp src/lr_scheduler.cpp src/optimizer.cpp src/optimizers.cpp
          src/rate_formulas.cpp src/update_rules.cpp
          src/lbfgs.cpp src/lbfgs_step.cpp src/line_search.cpp)
