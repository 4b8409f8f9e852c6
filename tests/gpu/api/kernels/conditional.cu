extern "C" __global__ void choose(cudaGraphConditionalHandle handle, const int *value) {
  cudaGraphSetConditional(handle, *value);
}

extern "C" __global__ void count_up(cudaGraphConditionalHandle handle, int *count, int end) {
  cudaGraphSetConditional(handle, ++*count < end);
}
