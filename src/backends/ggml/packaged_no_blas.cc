// Takes the place of libggml-blas in the packages. conda-forge's needs MKL, and hunch uses no BLAS device.

// ggml skips a back end that is null.
extern "C" void* ggml_backend_blas_reg() { return nullptr; }
