__managed__ int counter = 40;

extern "C" __global__ void count() { atomicAdd(&counter, 1); }
