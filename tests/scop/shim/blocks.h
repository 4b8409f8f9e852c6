// More of the shim: the threads of a block, with their shared memory and barriers.
//
// Blocks run one after another, so a `static` array serves as shared memory. A thread runs
// until it ends or meets a barrier, where its stack is set aside. Between any two barriers
// the threads take a new random order, so a missing barrier changes the result.
#pragma once
#include <ucontext.h>

#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() shim_block.wait(__LINE__)

inline void shim_shuffle(size_t *items, size_t count) {
  for (size_t next = 1; next < count; next++) {
    const size_t other = lrand48() % (next + 1), item = items[next];
    items[next] = items[other], items[other] = item;
  }
}

// The numbers below `count` in a random order, to be freed.
inline size_t *shim_order(size_t count) {
  size_t *order = (size_t *)calloc(count, sizeof *order);
  for (size_t next = 0; next < count; next++) order[next] = next;
  return shim_shuffle(order, count), order;
}

inline dim3 shim_position(size_t number, dim3 size) {
  return dim3(number % size.x, number / size.x % size.y, number / size.x / size.y);
}

inline class ShimBlock {
 public:
  static constexpr size_t most_threads = 1024;

  // Calls `thread(closure)` for each thread of the block.
  void run(void (*thread)(void *), void *closure) {
    thread_ = thread, closure_ = closure;
    count_ = (size_t)blockDim.x * blockDim.y * blockDim.z;
    order_ = shim_order(count_), started_ = 0;
    // Threads that meet no barrier all run on one stack, which is much quicker.
    size_t stacks = 0;
    while (started_ < count_) start(stacks++);
    while (waiting_) {
      if (waiting_ != count_) fail("some threads ended while others wait at a barrier");
      waiting_ = 0, barriers++;
      shim_shuffle(order_, count_);
      for (size_t next = 0; next < count_; next++) resume(order_[next]);
    }
    free(order_);
  }

  void wait(int line) {
    if (waiting_++ && line != line_) fail("threads wait at different barriers");
    line_ = line;
    const dim3 own = threadIdx;
    swapcontext(&stacks_[running_].context, &scheduler_);
    threadIdx = own;
  }

  size_t barriers = 0;

 private:
  static constexpr size_t stack_bytes = 1 << 20;

  void start(size_t number) {
    Stack &stack = stacks_[number];
    if (!stack.memory) stack.memory = malloc(stack_bytes);
    getcontext(&stack.context);
    stack.context.uc_stack.ss_sp = stack.memory, stack.context.uc_stack.ss_size = stack_bytes;
    stack.context.uc_link = &scheduler_;
    makecontext(&stack.context, run_threads, 0);
    resume(number);
  }

  void resume(size_t number) { swapcontext(&scheduler_, &stacks_[running_ = number].context); }

  static void run_threads();

  static void fail(const char *reason) {
    fprintf(stderr, "shim: %s\n", reason);
    abort();
  }

  struct Stack {
    ucontext_t context;
    void *memory;
  } stacks_[most_threads] = {};
  ucontext_t scheduler_;
  void (*thread_)(void *), *closure_;
  size_t *order_, count_, started_, running_, waiting_ = 0;
  int line_;
} shim_block;

inline void ShimBlock::run_threads() {
  ShimBlock &block = shim_block;
  while (block.started_ < block.count_) {
    threadIdx = shim_position(block.order_[block.started_++], blockDim);
    try {
      block.thread_(block.closure_);
    } catch (ShimExit) {
    }
  }
}
