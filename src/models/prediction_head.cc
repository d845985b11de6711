// The multi-token prediction head that DeepSeek-V3 introduced: one more block after a model's layers, which reads the
// state at one position and the token after it.

#include "base/arithmetic.h"
#include "models/decoder.h"

namespace hunch {

void Decoder::look_for_prediction_head() {
  const auto is_in_first_layer = [](const gguf::Tensor& tensor) { return tensor.name.starts_with("blk.0."); };
  shape_.has_mtp = blocks_ > shape_.layers && Weights(file_, shape_.layers).find("nextn.eh_proj") != nullptr;
  shape_.is_mtp_alone = shape_.has_mtp && std::ranges::none_of(file_.tensors(), is_in_first_layer);
}

// Only the first block of a head is used, and no reply depends on it.
bool Decoder::ignores(std::string_view tensor) const {
  for (int block = shape_.layers; block < blocks_; ++block) {
    if (tensor.starts_with(fmt::format("blk.{}.", block))) return true;
  }
  return shape_.pooling && tensor == "output.weight";
}

const gguf::Tensor& Decoder::head_tensor(std::string_view name, const gguf::Tensor& borrowed) const {
  const gguf::Tensor* own = Weights(file_, shape_.layers).find(name);
  if (own != nullptr && own->shape != borrowed.shape)
    fail(ErrorKind::bad_file, "tensor {} does not have the shape of {}", own->name, borrowed.name);
  return own != nullptr ? *own : borrowed;
}

Value Decoder::mtp_norm(const Layer& l, Value x) const {
  const gguf::Tensor* own = l.w.find("nextn.shared_head_norm");
  return l.g.rms_norm(x, own != nullptr ? *own : Weights(file_)["output_norm"], epsilon_);
}

MtpGraphs Decoder::mtp(const Architecture& target) const {
  if (!shape_.has_mtp) return {};
  if (target.embedding().shape != embedding().shape || target.shape().streams != shape_.streams)
    fail(ErrorKind::bad_file, "the prediction head does not fit the model");
  Recording recording = start();
  const Layer l(recording, file_, shape_.layers, epsilon_, true);
  const Value token = l.norm(l.g.embed(head_tensor("nextn.embed_tokens", target.embedding())), "nextn.enorm");
  const int width = shape_.width, streams = shape_.streams;
  const Value states =
      l.g.head_norm(l.g.input(kHidden, streams * width), flattened(l.w["nextn.hnorm"]), width, epsilon_);
  std::vector<Value> entered;
  entered.reserve(streams);
  for (int stream = 0; stream < streams; ++stream)
    entered.push_back(l.linear(l.g.concat({token, l.g.columns(states, {stream * width, width})}), "nextn.eh_proj"));
  // With hyper-connections, the state is all streams, before any norm.
  const Value x = layer(l, l.g.concat(entered));
  l.g.output(kHidden, streams > 1 ? x : mtp_norm(l, x));
  if (streams > 1) l.g.output(kHeadInput, mtp_norm(l, x));

  // Tokens are numbered roughly by frequency, and the whole head would cost more than the layer.
  constexpr int kShare = 5;
  MtpGraphs graphs{.layer = std::move(recording.graph), .short_vocabulary = ceil_div(shape_.vocabulary, kShare)};
  const Value tapped = graphs.entry.input(kTaps, streams * width);
  graphs.entry.output(kHidden, streams > 1 ? tapped : final_norm(graphs.entry, tapped));
  const gguf::Tensor& matrix = head_tensor("nextn.shared_head_head", target.output());
  for (auto [g, outputs] : {std::pair(&graphs.short_head, graphs.short_vocabulary), {&graphs.head, shape_.vocabulary}})
    g->output(kLogits, g->linear_part(g->input(kHidden, width), matrix, outputs));
  return graphs;
}

}  // namespace hunch
