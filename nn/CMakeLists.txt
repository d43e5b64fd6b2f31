sievegrad_layer(nn
  USES sievegrad_ops
  SOURCES src/clipping.cpp src/containers.cpp src/functional_call.cpp
          src/image_layers.cpp src/init.cpp
          src/layer_functions.cpp src/layers.cpp src/module.cpp src/multi_head_attention.cpp
          src/recurrent.cpp src/recurrent_layers.cpp src/step_order.cpp
          src/summary.cpp src/summary_table.cpp src/transformer.cpp src/utils.cpp
          src/module_hooks.cpp src/parametrize.cpp src/weight_norm.cpp)
