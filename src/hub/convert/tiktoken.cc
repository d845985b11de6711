#include "hub/convert/tiktoken.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "gguf/byte_alphabet.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/added_tokens.h"
#include "hub/convert/base64.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxTiktokenBytes = 16 << 20;  // Kimi's takes under 3 MiB
constexpr size_t kMaxRankedTokenBytes = 1024;   // finding a token's merge takes quadratic time
constexpr int kReservedTokens = 256;            // that Moonshot's code puts after the ranked ones

using Ranks = std::unordered_map<std::string_view, int>;

// Kimi and Moonlight name the module of their tokenizer, which holds the same pattern in both.
bool is_moonshots(const TokenizerFiles& files) {
  const Json classes = files.settings["auto_map"]["AutoTokenizer"];
  const std::string name = classes.is_array() && classes.size() > 0 ? classes.at(0).string_or("") : "";
  return name.ends_with("tokenization_kimi.TikTokenTokenizer") ||
         name.ends_with("tokenization_moonshot.TikTokenTokenizer") ||
         files.config["model_type"].string_or("").starts_with("kimi");
}

// The tokens' bytes by rank, which is their id too.
std::vector<std::string> read_ranked_tokens(const std::filesystem::path& file) {
  const std::string content = read_text(file, kMaxTiktokenBytes);
  reject_lfs_pointer(content, file);
  std::vector<std::string> tokens;
  std::string_view rest = content;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line = line.substr(0, line.find_last_not_of(" \r") + 1);
    if (line.empty()) continue;
    const std::string_view digits = line.substr(line.find(' ') + 1);
    const std::string bytes = from_base64(line.substr(0, line.find(' '))).value_or("");
    uint32_t rank = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), rank);
    if (bytes.empty() || digits == line || error != std::errc() || end != digits.data() + digits.size())
      fail(ErrorKind::bad_file, "line {} of {} is not a token in Base64 and its rank", number, file.string());
    if (bytes.size() > kMaxRankedTokenBytes || rank >= Vocabulary::kMaxTokens) {
      fail(ErrorKind::bad_file, "line {} of {} is past the limit of {} bytes a token or {} tokens", number,
           file.string(), kMaxRankedTokenBytes, Vocabulary::kMaxTokens);
    }
    if (rank >= tokens.size()) tokens.resize(rank + 1);
    if (!tokens[rank].empty()) fail(ErrorKind::bad_file, "{} gives the rank {} to two tokens", file.string(), rank);
    tokens[rank] = bytes;
  }
  return tokens;
}

Ranks index_ranks(const std::vector<std::string>& tokens, const std::filesystem::path& file) {
  Ranks ranks(tokens.size());
  for (int rank = 0; rank < std::ssize(tokens); ++rank) {
    if (tokens[rank].empty()) fail(ErrorKind::bad_file, "{} has no token of rank {}", file.string(), rank);
    if (!ranks.emplace(tokens[rank], rank).second)
      fail(ErrorKind::bad_file, "{} repeats a token at rank {}", file.string(), rank);
  }
  if (std::ranges::count(tokens, size_t{1}, &std::string::size) != 256)
    fail(ErrorKind::bad_file, "{} lacks a token for some single bytes", file.string());
  return ranks;
}

// tiktoken joins the neighbours that make the token of lowest rank. Wherever that yields a token, its bytes have joined
// as they do on their own, so one pair stands for it. Returns the length of the pair's left part, or 0 if joining
// never yields the token.
size_t last_join(std::string_view token, const Ranks& ranks) {
  constexpr int kNoRank = std::numeric_limits<int>::max();
  std::vector<size_t> edges(token.size() + 1);  // of the parts
  std::iota(edges.begin(), edges.end(), 0);
  const auto rank_of_pair = [&](size_t left) {
    const auto found = ranks.find(token.substr(edges[left], edges[left + 2] - edges[left]));
    return found == ranks.end() ? kNoRank : found->second;
  };
  std::vector<int> pairs(token.size() - 1);
  for (size_t left = 0; left < pairs.size(); ++left) pairs[left] = rank_of_pair(left);
  while (pairs.size() > 1) {
    const ptrdiff_t left = std::ranges::min_element(pairs) - pairs.begin();
    if (pairs[left] == kNoRank) return 0;
    edges.erase(edges.begin() + left + 1);
    pairs.erase(pairs.begin() + left);
    if (left > 0) pairs[left - 1] = rank_of_pair(left - 1);
    if (left < std::ssize(pairs)) pairs[left] = rank_of_pair(left);
  }
  return pairs.empty() ? 0 : edges[1];
}

// Moonshot's code reserves these ids, and the settings name some of them.
void add_reserved_tokens(int first, Vocabulary& vocabulary) {
  for (int id = first; id < first + kReservedTokens && vocabulary.has_room_for(id); ++id) {
    Vocabulary::Entry& entry = vocabulary.entry(id);
    if (entry.text.empty()) entry = {fmt::format("<|reserved_token_{}|>", id), TokenType::control, 0, 0};
  }
}

}  // namespace

void convert_tiktoken(const std::filesystem::path& file, const TokenizerFiles& files, Vocabulary vocabulary,
                      gguf::Metadata& metadata) {
  if (!is_moonshots(files)) {
    fail(ErrorKind::unsupported,
         "{} does not say how to split words, and {} does not name Kimi's tokenizer; put the model's {} beside it",
         file.string(), kTokenizerConfigFile, kTokenizerFile);
  }
  const std::vector<std::string> tokens = read_ranked_tokens(file);
  const Ranks ranks = index_ranks(tokens, file);
  gguf::Value::Strings merges;
  for (int rank = 0; rank < std::ssize(tokens); ++rank) {
    const std::string_view token = tokens[rank];
    vocabulary.entry(rank) = {gguf::spell_bytes(token), TokenType::normal};
    if (const size_t left = last_join(token, ranks))
      merges.push_back(gguf::spell_bytes(token.substr(0, left)) + ' ' + gguf::spell_bytes(token.substr(left)));
  }
  add_listed_tokens(Json::parse("null", kAddedTokensFile), files, vocabulary);
  add_reserved_tokens(static_cast<int>(tokens.size()), vocabulary);
  vocabulary.write_texts_and_types(metadata);
  vocabulary.write_added_tokens(metadata);
  set_special_tokens(vocabulary, files, {}, metadata);
  metadata.set_string("tokenizer.ggml.model", "gpt2");
  metadata.set_string("tokenizer.ggml.pre", "kimi-k2");
  metadata.set_strings("tokenizer.ggml.merges", std::move(merges));
  metadata.set_string(gguf::tokenizer_keys::kMergeOrder, "rank");
  metadata.set_flag(gguf::tokenizer_keys::kIgnoreMerges, true);
  write_steps({}, {"kimi-k2", "bytes"}, metadata);
}

}  // namespace hunch::hub
