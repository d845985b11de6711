#include "hub/sources.h"

#include <algorithm>

#include "base/block_checksums.h"
#include "base/error.h"
#include "base/os/attributes.h"
#include "gguf/split.h"
#include "hub/convert/word_list.h"
#include "hub/converted_cache.h"
#include "hub/digest.h"
#include "hub/download/verify.h"
#include "hub/files.h"
#include "hub/model_folder.h"
#include "hub/sentence_folder.h"

namespace hunch::hub {

Sources::Sources(const Recipe& recipe, bool with_sentencepiece) {
  add(recipe.base, with_sentencepiece);
  for (const Recipe::Addition& addition : recipe.additions) add(addition.adapter, with_sentencepiece);
}

void Sources::add(const LocalModel& model, bool with_sentencepiece) {
  if (model.format == LocalModel::Format::gguf) {
    for (const std::string& part : gguf::split_parts(absolute(model.path).string())) weights_.emplace_back(part);
    return;
  }
  const std::filesystem::path folder = weakly_canonical(absolute(model.path));
  const bool is_adapter = model.format == LocalModel::Format::peft;
  std::vector<std::string> weights = weight_files(folder);
  if (is_adapter || weights.empty()) weights = {is_adapter ? kAdapterWeightsFile : kWeightsFile};
  for (const std::string& name : weights) weights_.push_back(folder / name);

  for (const char* name : {kAdapterConfigFile, kConfigFile, kTokenizerFile}) others_.push_back(folder / name);
  for (const char* name : kOptionalFiles) others_.push_back(folder / name);
  for (const std::string& name : sentence_files(folder)) others_.push_back(folder / name);
  if (has_only_tiktoken(folder)) others_.push_back(folder / kTiktokenFile);
  if (has_only_word_list(folder)) others_.push_back(folder / kWordListFile);
  if (with_sentencepiece) {
    for (const char* name : kSentencePieceFiles) others_.push_back(folder / name);
  }
}

bool Sources::has_weights() const { return std::ranges::all_of(weights_, is_file); }

bool Sources::is_older_than(const std::filesystem::path& file) const {
  return std::ranges::all_of(weights_, [&](const std::filesystem::path& source) {
    return is_file(source) && os::time_written(source) <= os::time_written(file);
  });
}

std::string Sources::state() const {
  Digest digest(Digest::Algorithm::sha256);
  for (const auto* files : {&weights_, &others_}) {
    for (const std::filesystem::path& file : *files) {
      const FileState state = FileState::of(file).value_or(FileState{});
      digest.add(fmt::format("{} {} {} {} {}\n", file.string(), link_target(file).string(), state.size, state.written,
                             state.changed));
    }
  }
  return digest.finish();
}

std::string Sources::contents(const HubOptions& options) const {
  Digest digest(Digest::Algorithm::sha256);
  const auto add_bytes = [&](const std::filesystem::path& file) {
    const uint64_t bytes = is_file(file) ? BlockChecksums(InputFile(file)).digest() : 0;
    digest.add(fmt::format("{} {}\n", file.filename().string(), bytes));
  };
  for (const std::filesystem::path& file : weights_) {
    if (const auto download = DownloadedFile::at(file, options)) {
      digest.add(download->hash());
    } else {
      add_bytes(file);
    }
  }
  // People do edit these in the hub's cache, so their bytes count and not their blobs' names.
  std::ranges::for_each(others_, add_bytes);
  return digest.finish();
}

void Sources::verify(const HubOptions& options, const Reporter& reporter) const {
  for (const std::filesystem::path& file : weights_) {
    if (const auto download = DownloadedFile::at(file, options); download && is_file(file)) download->verify(reporter);
    restore_if_converted(file, options, reporter);
  }
}

}  // namespace hunch::hub
