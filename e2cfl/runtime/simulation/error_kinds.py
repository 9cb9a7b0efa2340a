"""The errors of an app that say something of its worker, known by their text."""

import re

# As PyTorch, CUDA's libraries, TensorFlow and JAX put it. cuBLAS and cuDNN cannot start in a full GPU.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|allocate memory|_ALLOC_FAILED|ResourceExhaustedError|RESOURCE_EXHAUSTED: Out"
    r"|_OUT_OF_MEMORY|(CUBLAS|CUDNN)_STATUS_NOT_INITIALIZED"
)
# After most of CUDA's errors, such as an illegal access, every later call in the process fails too.
_CUDA_ERROR = re.compile(
    r"CUDA (runtime |driver )?error|CUDA_ERROR_|cudaError|cuDNN error|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_"
    r"|illegal memory access|device-side assert|unspecified launch failure"
)


def is_out_of_memory(text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(text))


def breaks_cuda(text: str) -> bool:
    return bool(_CUDA_ERROR.search(text))
