#include <sievegrad/autograd/grad_mode.h>

namespace sievegrad {
namespace {

thread_local bool grad_enabled = true;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }

void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

}  // namespace sievegrad
