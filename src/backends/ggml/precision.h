#pragma once

#include <ggml.h>

namespace hunch::ggml {

// Keeps a GPU from summing a matrix product or attention in half precision. ggml 1.0 has one function for both, and
// 0.12 one for each; as a template, this compiles with whichever is there.
void accumulate_in_f32(auto* op) {
  if constexpr (requires { ggml_prec_set_acc(op, GGML_PREC_F32); }) {
    ggml_prec_set_acc(op, GGML_PREC_F32);
  } else if (op->op == GGML_OP_FLASH_ATTN_EXT) {
    ggml_flash_attn_ext_set_prec(op, GGML_PREC_F32);
  } else {
    ggml_mul_mat_set_prec(op, GGML_PREC_F32);
  }
}

}  // namespace hunch::ggml
