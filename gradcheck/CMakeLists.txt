sievegrad_layer(gradcheck USES sievegrad_ops SOURCES src/gradcheck.cpp)
