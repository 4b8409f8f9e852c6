// These are apart from racing.cu, whose kernels must not be ordered by any variable.

__constant__ int setting;
__device__ int mailbox;

extern "C" __global__ void copy_setting(int *y) { y[threadIdx.x] = setting; }

extern "C" __global__ void post(int value) { mailbox = value; }

extern "C" __global__ void collect(int *y) { y[threadIdx.x] = mailbox; }

extern "C" __global__ void leave_variables_alone() {}
