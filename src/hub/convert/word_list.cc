#include "hub/convert/word_list.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/utf8.h"
#include "hub/convert/vocabulary.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxWordListBytes = 16 << 20;  // LaBSE's, with half a million pieces, takes 5 MiB

// Others that have a vocab.txt, such as BertJapaneseTokenizer, find words in their own ways.
void expect_berts_tokenizer(const Json& settings) {
  constexpr std::array<std::string_view, 3> kClasses = {"BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"};
  const std::string name = settings["tokenizer_class"].string_or(kClasses[0]);
  if (std::ranges::none_of(kClasses, [&](std::string_view known) { return name.starts_with(known); }))
    fail(ErrorKind::unsupported, "the tokenizer class {} is not supported", settings["tokenizer_class"].excerpt());
}

// A piece's id is the number of its line, or of the last one if it is repeated.
nlohmann::json read_word_list(const std::filesystem::path& file) {
  const std::string content = read_text(file, kMaxWordListBytes);
  reject_lfs_pointer(content, file);
  std::string_view rest = content;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  nlohmann::json ids = nlohmann::json::object();
  for (int id = 0; !rest.empty(); ++id) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest.size()));
    if (id == Vocabulary::kMaxTokens) fail(ErrorKind::bad_file, "{} has more than {} lines", file.string(), id);
    if (utf8::repair(line) != line) fail(ErrorKind::bad_file, "line {} of {} is not UTF-8", id + 1, file.string());
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (!line.empty()) ids[std::string(line)] = id;
  }
  return ids;
}

}  // namespace

Json tokenizer_of_word_list(const std::filesystem::path& folder, const Json& settings) {
  expect_berts_tokenizer(settings);
  const std::filesystem::path file = folder / kWordListFile;
  nlohmann::json ids = read_word_list(file), added = nlohmann::json::array();
  if (const Json more = Json::load_optional(folder / kAddedTokensFile)) {
    more.for_each_member([&](const std::string& text, const Json& id) {
      added.push_back({{"id", id.integer(0, INT32_MAX)}, {"content", text}});
    });
  }
  // Gives the token's text and id.
  const auto add_special = [&](const char* role, const char* usual, bool is_needed) {
    const std::string text = (settings[role].is_object() ? settings[role]["content"] : settings[role]).string_or(usual);
    const int id = ids.value(text, -1);
    if (id < 0 && is_needed) fail(ErrorKind::bad_file, "{} lacks the {} '{:.40}'", file.string(), role, text);
    if (id >= 0) added.push_back({{"id", id}, {"content", text}, {"special", true}});
    return nlohmann::json::array({text, id});
  };
  add_special("pad_token", "[PAD]", /*is_needed=*/false);
  add_special("mask_token", "[MASK]", /*is_needed=*/false);
  nlohmann::json tokenizer;
  tokenizer["normalizer"]["type"] = "BertNormalizer";
  tokenizer["pre_tokenizer"]["type"] = "BertPreTokenizer";
  tokenizer["post_processor"]["type"] = "BertProcessing";
  tokenizer["post_processor"]["cls"] = add_special("cls_token", "[CLS]", /*is_needed=*/true);
  tokenizer["post_processor"]["sep"] = add_special("sep_token", "[SEP]", /*is_needed=*/true);
  tokenizer["model"]["type"] = "WordPiece";
  tokenizer["model"]["unk_token"] = add_special("unk_token", "[UNK]", /*is_needed=*/true).front();
  tokenizer["model"]["vocab"] = std::move(ids);
  tokenizer["added_tokens"] = std::move(added);
  return Json::parse(tokenizer.dump(), file.string());
}

}  // namespace hunch::hub
