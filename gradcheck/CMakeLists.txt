sievegrad_layer(gradcheck
  USES sievegrad_io
  SOURCES src/cases.cpp src/diagnosis.cpp src/differences.cpp src/fast_mode.cpp
          src/flat_function.cpp src/gradcheck.cpp src/invariants.cpp src/kinks.cpp src/page.cpp
          src/round_trip.cpp src/text.cpp)
