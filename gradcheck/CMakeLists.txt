sievegrad_layer(gradcheck
  USES sievegrad_io
  SOURCES src/cases.cpp src/diagnosis.cpp src/fast_mode.cpp src/flat_function.cpp src/forward_mode.cpp
          src/gradcheck.cpp
          src/invariants.cpp src/judge.cpp src/page.cpp src/probe.cpp src/rough_points.cpp
          src/round_trip.cpp src/slopes.cpp src/text.cpp src/weighing.cpp)
