"""Running kernels from Python. The compiler is imported only when the cache lacks an object."""
