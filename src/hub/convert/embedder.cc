#include "hub/convert/embedder.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rerank_prompt.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/files.h"
#include "hub/model_folder.h"
#include "hub/sentence_folder.h"

namespace hunch::hub {
namespace {

bool tokenizer_lowers_case(const std::filesystem::path& folder, const Json& settings) {
  const Json tokenizer = Json::load_optional(folder / kTokenizerFile);
  const bool may_lower = settings["do_lower_case"].flag_or(true);
  if (!tokenizer) return may_lower && !is_file(folder / kSentencePieceFile);
  return std::ranges::any_of(flatten_steps(tokenizer["normalizer"], "normalizers"), [&](const Json& step) {
    const std::string type = step["type"].string_or("");
    return type == "Lowercase" || (type == "BertNormalizer" && step["lowercase"].flag_or(true) && may_lower);
  });
}

// BERT's first layer of the head is its pooler, and RoBERTa's is part of its classifier.
void move_encoder_classifier(const Mover& model, int width) {
  const bool has_own_layer = model.has("classifier.dense.weight");
  model.matrix("cls", has_own_layer ? "classifier.dense" : "pooler.dense", width, width);
  model.matrix("cls.output", has_own_layer ? "classifier.out_proj" : "classifier", width, 1);
}

std::vector<int> answers_of(const Role& role, const gguf::Metadata& metadata) {
  if (!role.answers.empty()) return role.answers;
  const gguf::Value::Strings& tokens = *metadata.strings("tokenizer.ggml.tokens");
  std::vector<int> ids;
  for (const char* word : {"yes", "no"}) {
    const auto found = std::ranges::find(tokens, word);
    if (found == tokens.end()) fail(ErrorKind::bad_file, "the reranker has no token for \"{}\"", word);
    ids.push_back(static_cast<int>(found - tokens.begin()));
  }
  return ids;
}

// Of all the logits, a reranker needs only those of its answers.
Source answer_rows(const Plan& plan, const std::vector<int>& answers) {
  auto head = std::ranges::find(plan.tensors, "output.weight", &PlannedTensor::name);
  if (head == plan.tensors.end()) head = std::ranges::find(plan.tensors, "token_embd.weight", &PlannedTensor::name);
  const Source& table = head->source;
  if (std::ranges::max(answers) >= table.rows())
    fail(ErrorKind::bad_file, "the reranker's answer, token {}, is not in its vocabulary", std::ranges::max(answers));
  return pick_rows(table, {table.width(), std::ssize(answers)}, [answers](int64_t row) { return answers[row]; });
}

}  // namespace

void plan_pooling(const Role& role, gguf::Metadata& metadata) {
  const std::string architecture(metadata.string("general.architecture").value_or(""));
  metadata.set_u32(architecture + ".pooling_type", static_cast<uint32_t>(role.pooling));
  if (role.ranks()) {
    const bool has_one = role.has_classifier || role.answers.size() == 1;
    return metadata.set_strings(architecture + ".classifier.output_labels",
                                has_one ? gguf::Value::Strings{"relevance"} : gguf::Value::Strings{"yes", "no"});
  }
  metadata.set_flag(gguf::embedding_keys::kNormalizes, role.normalizes);
  if (!role.pools_prompt) metadata.set_flag(gguf::embedding_keys::kPoolsPrompt, false);
}

void plan_passages(const std::filesystem::path& folder, const Role& role, gguf::Metadata& metadata) {
  using namespace gguf::embedding_keys;
  const Json settings = Json::load_optional(folder / kTokenizerConfigFile);
  if (role.lowers_case && !tokenizer_lowers_case(folder, settings)) {
    fail(ErrorKind::unsupported, "do_lower_case of {} is not supported with a tokenizer that keeps the case",
         kTransformerSettingsFile);
  }
  // transformers writes 1e30 for no limit.
  const double limit = role.max_tokens > 0
                           ? role.max_tokens
                           : settings["model_max_length"].real_or(INT32_MAX, 1, std::numeric_limits<double>::max());
  if (limit < INT32_MAX) metadata.set_u32(kMaxTokens, static_cast<uint32_t>(limit));

  if (role.ranks() && !role.is_encoder) {  // its prompt is an instruction, which has its own place in the template
    const std::string instruction = role.default_prompt.empty() ? "" : role.prompts.at(role.default_prompt);
    metadata.set_string(kRerankTemplate,
                        rerank_prompt(folder, metadata.string("tokenizer.chat_template").value_or(""), instruction));
  }
  if (role.prompts.empty()) return;
  gguf::Value::Strings names, texts;
  for (const auto& [name, text] : role.prompts) {
    names.push_back(name);
    texts.push_back(text);
  }
  metadata.set_strings(kPromptNames, std::move(names));
  metadata.set_strings(kPrompts, std::move(texts));
  if (!role.default_prompt.empty()) metadata.set_string(kDefaultPrompt, role.default_prompt);
}

void plan_embedder_tensors(const Architecture& architecture, const Json& settings, const Role& role,
                           Checkpoint& checkpoint, Plan& plan) {
  const Mover model(checkpoint, plan);
  if (role.is_encoder) {
    architecture.plan_tensors(settings, checkpoint, plan);
    if (role.ranks()) move_encoder_classifier(model, Sizes(settings).width);
    for (const char* head : {"pooler.", "classifier.", "cls.", "lm_head.", "qa_outputs."}) checkpoint.discard_all(head);
    return;
  }
  if (checkpoint.has("embed_tokens.weight")) checkpoint.rename("", "model.");  // it was saved without a head
  const bool reads_logits = role.ranks() && !role.has_classifier;
  // A model whose head is tied need not have one.
  const Json tied = Json::parse(R"({"tie_word_embeddings": true})", kConfigFile).over(settings);
  architecture.plan_tensors(reads_logits ? settings : tied, checkpoint, plan);
  if (reads_logits) model.put("cls.output.weight", answer_rows(plan, answers_of(role, plan.metadata)));
  if (role.has_classifier) model.matrix("cls.output", "score", Sizes(settings).width, 1);
  checkpoint.discard_all("score.");
  std::erase_if(plan.tensors, [](const PlannedTensor& tensor) { return tensor.name == "output.weight"; });
}

}  // namespace hunch::hub
