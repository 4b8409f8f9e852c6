extern "C" __global__ void sample(float *out, cudaTextureObject_t texture, float shift) {
  out[threadIdx.y * blockDim.x + threadIdx.x] =
      tex2D<float>(texture, threadIdx.x + 0.5f + shift, threadIdx.y + 0.5f);
}

extern "C" __global__ void fetch(float *out, cudaTextureObject_t texture) {
  out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}

extern "C" __global__ void sample_level(float *out, cudaTextureObject_t texture, float level) {
  *out = tex2DLod<float>(texture, 0.5f, 0.5f, level);
}

extern "C" __global__ void negate(cudaSurfaceObject_t surface) {
  int x = threadIdx.x * sizeof(float), y = threadIdx.y;
  surf2Dwrite(-surf2Dread<float>(surface, x, y), surface, x, y);
}
