#include "hub/model_folder.h"

#include <set>

#include "base/error.h"
#include "hub/convert/word_list.h"
#include "hub/files.h"
#include "hub/json.h"

namespace hunch::hub {

bool is_adapter_folder(const std::filesystem::path& folder) {
  return is_file(folder / kAdapterConfigFile) && !is_file(folder / kWeightsFile) &&
         !is_file(folder / kWeightsIndexFile);
}

bool has_tokenizer(const std::filesystem::path& folder) {
  return is_file(folder / kTokenizerFile) || is_file(folder / kSentencePieceFile) || is_file(folder / kTiktokenFile) ||
         is_file(folder / kWordListFile);
}

bool has_only_tiktoken(const std::filesystem::path& folder) {
  return is_file(folder / kTiktokenFile) && !is_file(folder / kTokenizerFile) && !is_file(folder / kSentencePieceFile);
}

bool has_only_word_list(const std::filesystem::path& folder) {
  return is_file(folder / kWordListFile) && !is_file(folder / kTokenizerFile) &&
         !is_file(folder / kSentencePieceFile) && !is_file(folder / kTiktokenFile);
}

std::vector<std::string> weight_files(const std::filesystem::path& folder) {
  if (is_file(folder / kWeightsFile)) return {kWeightsFile};
  const std::filesystem::path index = folder / kWeightsIndexFile;
  if (!is_file(index)) return {};
  std::set<std::string> shards;
  Json::load(index)["weight_map"].for_each_member([&](const std::string&, const Json& shard) {
    if (!is_contained_name(shard.string())) {
      fail(ErrorKind::bad_file, "{} names a file outside its folder: {}", index.string(), shard.excerpt());
    }
    shards.insert(shard.string());
  });
  return {shards.begin(), shards.end()};
}

}  // namespace hunch::hub
