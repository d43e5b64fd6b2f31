sievegrad_layer(core
  USES fmt::fmt Threads::Threads
  SOURCES src/allocator.cpp src/array.cpp src/device.cpp src/dtype.cpp src/fail.cpp src/form.cpp
          src/geometry.cpp src/interrupt.cpp src/layout.cpp src/tensor.cpp src/tracing.cpp
          src/unknown_sizes.cpp)
