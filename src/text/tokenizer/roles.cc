#include "text/tokenizer/roles.h"

#include <fmt/core.h>

#include <algorithm>

#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/library_orders.h"
#include "text/tokenizer/word_list.h"

namespace hunch::text {
namespace {

// Older names, which override the present ones, and GGUF's own spelling of "separator".
constexpr RoleName kOtherKeys[] = {{Role::separator, "seperator"},
                                   {Role::fim_prefix, "prefix"},
                                   {Role::fim_suffix, "suffix"},
                                   {Role::fim_middle, "middle"}};

// Lists of spellings are separated by spaces.
constexpr std::string_view kEndOfTurn =
    "<|eot_id|> <|im_end|> <|end|> <end_of_turn> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] "
    "<｜end▁of▁sentence｜> <end_of_utterance>";
constexpr std::string_view kEndOfMessage = "<|eom_id|>";
constexpr std::string_view kOtherStops =
    "<|eot|> <|return|> <|call|> <|flush|> <|calls|> </s> [EOS] <eos> <turn|> <|tool_response> [e~[ <|ifm|im_end|>";

struct RoleSpellings {
  Role role;
  std::string_view spellings;
};

constexpr RoleSpellings kRoleSpellings[] = {
    {Role::eot, kEndOfTurn},
    {Role::eom, kEndOfMessage},
    {Role::fim_prefix,
     "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|> "
     "<|plamo:fim_prefix|>"},
    {Role::fim_suffix,
     "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|> "
     "<|plamo:fim_suffix|>"},
    {Role::fim_middle,
     "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|> "
     "<|plamo:fim_middle|>"},
    {Role::fim_pad, "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]"},
    {Role::fim_repo, "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>"},
    {Role::fim_separator, "<|file_sep|> <|plamo:file_separator|>"},
};

std::vector<Token> find_all(const Vocabulary& vocabulary, std::string_view spellings) {
  std::vector<Token> tokens;
  for (const std::string_view spelling : split_at_spaces(spellings)) {
    if (const auto token = vocabulary.find(spelling)) tokens.push_back(*token);
  }
  return tokens;
}

std::vector<Token> in_map_order(const Vocabulary& vocabulary) {
  std::vector<uint64_t> hashes(vocabulary.size());
  for (Token token = 0; token < vocabulary.size(); ++token) hashes[token] = map_hash(vocabulary.text(token));
  return map_order(hashes);
}

}  // namespace

Roles::Roles(const gguf::Metadata& metadata, Defaults defaults, Vocabulary& vocabulary,
             std::vector<std::string>& warnings) {
  read_ids(metadata, defaults, vocabulary.size(), warnings);
  if (metadata.flag(gguf::tokenizer_keys::kLacksBos).value_or(false)) tokens_.erase(Role::bos);
  const std::map<Role, Token> stated = tokens_;
  std::vector<TokenType> stated_types(vocabulary.size());
  for (Token token = 0; token < vocabulary.size(); ++token) stated_types[token] = vocabulary.type(token);
  guess_missing_roles(vocabulary);
  build_stop_set(defaults.more_stops, vocabulary);
  apply_family_exceptions(vocabulary);
  if (metadata.string(gguf::tokenizer_keys::kMergeOrder)) restore_plain_tokens(stated, stated_types, vocabulary);
  if (const auto* ends = metadata.integers(gguf::tokenizer_keys::kEndIds)) {
    for (const int64_t id : *ends) {
      if (id >= 0 && id < vocabulary.size()) stop_set_.insert(static_cast<Token>(id));
    }
  }
}

std::optional<Token> Roles::token_for(Role role) const {
  const auto found = tokens_.find(role);
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
}

void Roles::read_ids(const gguf::Metadata& metadata, Defaults defaults, int vocabulary_size,
                     std::vector<std::string>& warnings) {
  const auto assign = [&](Role role, int64_t id) {
    const bool is_valid = id >= 0 && id < vocabulary_size;
    if (is_valid) tokens_[role] = static_cast<Token>(id);
    return is_valid;
  };
  assign(Role::bos, defaults.bos);
  assign(Role::eos, defaults.eos);
  assign(Role::unknown, defaults.unknown);
  assign(Role::separator, defaults.separator);
  std::vector<RoleName> keys(std::begin(kRoleNames), std::end(kRoleNames));
  std::erase_if(keys, [](const RoleName& key) { return key.role == Role::separator; });
  keys.insert(keys.end(), std::begin(kOtherKeys), std::end(kOtherKeys));
  for (const auto& [role, name] : keys) {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
    if (const auto id = metadata.integer(key); id && !assign(role, *id))
      warnings.push_back(fmt::format("{} is {}, which is outside the vocabulary, so it is ignored", key, *id));
  }
}

void Roles::guess_missing_roles(Vocabulary& vocabulary) {
  std::vector<Token> order;
  for (const auto& [role, spellings] : kRoleSpellings) {
    const std::vector<Token> candidates = find_all(vocabulary, spellings);
    if (tokens_.contains(role) || candidates.empty()) continue;
    // Among several, llama.cpp takes whichever its hash map yields first.
    if (candidates.size() > 1 && order.empty()) order = in_map_order(vocabulary);
    tokens_[role] = candidates.size() == 1 ? candidates[0] : *std::ranges::find_first_of(order, candidates);
    vocabulary.set_type(tokens_[role], TokenType::control);
  }
}

void Roles::build_stop_set(std::string_view more_stops, Vocabulary& vocabulary) {
  for (const Role role : {Role::eos, Role::eot, Role::eom, Role::fim_pad, Role::fim_repo, Role::fim_separator}) {
    if (const auto token = token_for(role)) stop_set_.insert(*token);
  }
  for (const std::string_view spellings : {kEndOfTurn, kEndOfMessage, kOtherStops, more_stops}) {
    for (const Token token : find_all(vocabulary, spellings)) {
      stop_set_.insert(token);
      vocabulary.set_type(token, TokenType::control);
    }
  }
}

void Roles::apply_family_exceptions(Vocabulary& vocabulary) {
  const auto stops_at_any = [&](std::string_view spellings) {
    const std::vector<Token> tokens = find_all(vocabulary, spellings);
    return std::any_of(tokens.begin(), tokens.end(), [&](Token token) { return ends_generation(token); });
  };
  const auto release = [&](std::string_view spelling, TokenType type) {
    if (const auto token = vocabulary.find(spelling)) {
      stop_set_.erase(*token);
      vocabulary.set_type(*token, type);
    }
  };
  // gpt-oss structures one reply with these markers, so they must print, and its <|end|> closes only a section.
  for (const Token token : find_all(vocabulary, "<|channel|> <|message|> <|start|> <|constrain|>")) {
    vocabulary.set_type(token, TokenType::user_defined);
  }
  if (stops_at_any("<|call|> <|calls|>") && stops_at_any("<|return|> <|flush|>")) {
    release("<|end|>", TokenType::user_defined);
  }
  // In Gemma 4, PLaMo and some others, </s> is an HTML tag.
  if (stops_at_any("<|tool_response> <|plamo:eos|>") || vocabulary.find("<rfl:parameter name=\""))
    release("</s>", TokenType::normal);
}

// hunch's converter knows which tokens are markers. Qwen merges </s> like any other text, and Gemma adds it as a tag.
void Roles::restore_plain_tokens(const std::map<Role, Token>& stated, std::span<const TokenType> stated_types,
                                 Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenType type = stated_types[token];
    const bool is_plain =
        type == TokenType::normal || (type == TokenType::user_defined && vocabulary.text(token) == "</s>");
    if (!is_plain || vocabulary.type(token) != TokenType::control) continue;
    if (std::ranges::any_of(stated, [&](const auto& role) { return role.second == token; })) continue;
    vocabulary.set_type(token, type);
    stop_set_.erase(token);
    std::erase_if(tokens_, [&](const auto& role) { return role.second == token; });
    lookalikes_.insert(token);
  }
}

}  // namespace hunch::text
