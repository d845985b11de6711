#include "hub/convert/rerank_prompt.h"

#include <array>

#include "base/error.h"
#include "hub/sentence_folder.h"

namespace hunch::hub {
namespace {

// The text that the model was trained with, around the instruction, the query and the document.
constexpr std::array<std::string_view, 4> kRerankFrame = {
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: ",
    "\n<Query>: ", "\n<Document>: ", "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"};
constexpr std::string_view kUsualInstruction =
    "Given a web search query, retrieve relevant passages that answer the query";

bool reads_role(std::string_view chat_template, std::string_view role) {
  return chat_template.find(fmt::format("\"{}\"", role)) != std::string_view::npos ||
         chat_template.find(fmt::format("'{}'", role)) != std::string_view::npos;
}

// Whether the Jinja template has the frame, with one expression for each of its gaps.
bool fills_rerank_frame(std::string_view chat_template, std::string_view instruction, bool is_stated) {
  const size_t start = chat_template.find(kRerankFrame[0]);
  if (start == std::string_view::npos) return false;
  std::string_view rest = chat_template.substr(start + kRerankFrame[0].size());
  // sentence-transformers passes a prompt as the system message.
  const bool has_instruction =
      (is_stated && reads_role(chat_template, "system")) || chat_template.find(instruction) != std::string_view::npos;
  for (size_t gap = 1; gap < kRerankFrame.size(); ++gap) {
    if (gap == 1 && rest.starts_with(instruction)) {
      rest.remove_prefix(instruction.size());
    } else if (const size_t end = rest.find("}}"); rest.starts_with("{{") && end != std::string_view::npos) {
      rest.remove_prefix(end + 2);
    }
    if (!rest.starts_with(kRerankFrame[gap])) return false;
    rest.remove_prefix(kRerankFrame[gap].size());
  }
  return has_instruction && rest.find_first_not_of('\n') == std::string_view::npos;
}

}  // namespace

std::string rerank_prompt(const std::filesystem::path& folder, std::string_view chat_template,
                          std::string_view instruction) {
  const bool is_stated = !instruction.empty();
  if (!is_stated) instruction = kUsualInstruction;
  // The first releases came with the chat model's template, which they do not use.
  const bool is_known = reads_role(chat_template, "document")
                            ? fills_rerank_frame(chat_template, instruction, is_stated)
                            : is_named_with(folder, kQwenRerankerName);
  if (!is_known)
    fail(ErrorKind::unsupported, "a decoder that reranks with another prompt than Qwen3-Reranker's is not supported");
  for (const std::string_view gap : {"{query}", "{document}"}) {
    if (instruction.find(gap) != std::string_view::npos)
      fail(ErrorKind::unsupported, "a reranker with {} in its default prompt is not supported", gap);
  }
  return fmt::format("{}{}{}{{query}}{}{{document}}{}\n", kRerankFrame[0], instruction, kRerankFrame[1],
                     kRerankFrame[2], kRerankFrame[3]);
}

}  // namespace hunch::hub
