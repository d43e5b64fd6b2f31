#pragma once

#include <sanitizer/common_interface_defs.h>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

namespace simt {

/// A fiber that calls `work` each time that it is resumed from rest. It is never destroyed.
class Worker {
 public:
  explicit Worker(void (*work)(Worker&)) {
    namespace context = boost::context;
    context::protected_fixedsize_stack allocator(stack_bytes);
    const context::stack_context stack = allocator.allocate();
    own_ = {static_cast<char*>(stack.sp) - stack.size, stack.size};
    other_ = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                            allocator, [this, work](context::fiber&& caller) -> context::fiber {
                              other_ = std::move(caller);
                              arrive(nullptr, &caller_);
                              for (;;) {
                                work(*this);
                                suspend();
                              }
                            });
  }

  void resume() { switch_to(own_, nullptr); }
  /// Called on the fiber.
  void suspend() { switch_to(caller_, &caller_); }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{128} << 10;

  struct Stack {
    const void* bottom = nullptr;
    std::size_t size = 0;
  };

  // AddressSanitizer has to be told of each change of stack.
  void switch_to([[maybe_unused]] const Stack& target, Stack* came_from) {
    void* saved = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&saved, target.bottom, target.size);
#endif
    other_ = std::move(other_).resume();
    arrive(saved, came_from);
  }

  static void arrive([[maybe_unused]] void* saved, [[maybe_unused]] Stack* came_from) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(saved, came_from ? &came_from->bottom : nullptr,
                                    came_from ? &came_from->size : nullptr);
#endif
  }

  boost::context::fiber other_;  ///< Whichever side is not running.
  Stack own_;
  Stack caller_;
};

}  // namespace simt
