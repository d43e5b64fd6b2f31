#pragma once

// Programs written for 0.1 include this path.
#include <sievegrad/optim/optimizer.h>
