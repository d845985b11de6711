#include "hub/download/repository.h"

#include <algorithm>

#include "base/error.h"
#include "gguf/split.h"
#include "hub/conversion_tags.h"
#include "hub/convert/convert.h"
#include "hub/convert/role.h"
#include "hub/convert/tokenizer.h"
#include "hub/convert/word_list.h"
#include "hub/converted_cache.h"
#include "hub/download/gguf_choice.h"
#include "hub/download/repository_cache.h"
#include "hub/files.h"
#include "hub/json.h"
#include "hub/model_folder.h"
#include "hub/sentence_folder.h"

namespace hunch::hub {
namespace {

template <class ByName>
std::vector<std::string> names_in(const ByName& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const auto& entry : files) names.push_back(entry.first);
  return names;
}

class Repository {
 public:
  Repository(const RepositoryName& name, Need need, const HubOptions& options, const Reporter& reporter,
             const Judge& judge, std::optional<ConversionTag> conversion)
      : name_(name),
        need_(need),
        options_(options),
        reporter_(reporter),
        judge_(judge),
        cache_(options, name.id),
        conversion_(conversion) {}

  LocalModel fetch() const {
    if (!name_.commit.empty()) return fetch_pinned();
    if (const auto commit = cache_.main_commit(); commit && !options_.updates) {
      const auto model = find_cached(*commit, /*is_last_resort=*/false);
      if (model && (model->format != LocalModel::Format::safetensors || complete(*commit))) return *model;
    }
    if (options_.offline) {
      if (const auto model = fall_back("Offline")) return *model;
      fail_as_offline();
    }
    Listing listing;
    HttpClient http(options_, reporter_);
    if (!options_.updates && usable_commit()) http.set_patient(false);
    try {
      listing = list_repository(http, name_.id);
    } catch (const Error& error) {
      if (const auto model = fall_back(error.what())) return *model;
      throw;
    }
    http.set_patient(true);
    const bool has_safetensors = listing.files.contains(kWeightsFile) || listing.files.contains(kWeightsIndexFile);
    const bool is_adapter = listing.files.contains(kAdapterConfigFile) && listing.files.contains(kAdapterWeightsFile);
    const bool wants_safetensors = name_.tag.empty() || converts_among(names_in(listing.files));
    LocalModel model = wants_safetensors && has_safetensors ? download_safetensors(http, listing)
                       : name_.tag.empty() && is_adapter    ? download_adapter(http, listing)
                                                            : download_gguf(http, listing);
    if (std::ranges::any_of(listing.files, [](const auto& entry) { return entry.first.ends_with(".gguf"); }))
      cache_.keep_gguf_listing(listing);
    // Last, so that a broken or partial download leaves the old snapshot in use.
    if (need_ == Need::whole_model || !cache_.main_commit()) cache_.set_main_commit(listing.commit);
    return model;
  }

 private:
  [[noreturn]] void fail_as_offline() const {
    if (const auto commit = cache_.main_commit(); commit && has_required_files(cache_.snapshot(*commit), need_)) {
      if (const auto name = missing_sentence_file(*commit)) {
        fail(ErrorKind::not_found,
             "what is cached of {} lacks {}, which decides its vectors, and offline mode forbids a download", name_.id,
             *name);
      }
    }
    fail(ErrorKind::not_found, "{}{}{} is not in {}, and offline mode forbids a download", name_.id,
         name_.tag.empty() ? "" : ":", name_.tag, options_.hub_cache.string());
  }

  LocalModel fetch_pinned() const {
    const auto is_there = [&](const std::string& part) { return is_file(cache_.snapshot(name_.commit) / part); };
    if (std::ranges::all_of(gguf::split_parts(name_.tag), is_there)) return gguf_model(name_.commit, name_.tag);
    if (options_.offline) fail_as_offline();
    HttpClient http(options_, reporter_);
    return download_parts(http, list_repository(http, name_.id, name_.commit), name_.tag);
  }

  LocalModel folder_model(const std::string& commit) const {
    const LocalModel model = repository_model(name_.id, cache_.snapshot(commit));
    return conversion_ ? with_tag(model, *conversion_) : model;
  }

  LocalModel gguf_model(const std::string& commit, const std::string& file) const {
    if (name_.tag.empty()) reporter_.notice(fmt::format("Using {} of {}", file, name_.id));
    return {LocalModel::Format::gguf, cache_.snapshot(commit) / file, file, name_.id};
  }

  bool has_folder_model(const std::string& commit) const {
    const std::filesystem::path folder = cache_.snapshot(commit);
    const auto is_whole = [&] { return has_required_files(folder, need_) && !missing_sentence_file(commit); };
    if (name_.tag.empty()) return is_whole() || is_whole_adapter(folder);
    return converts_among(cache_.files(commit)) && !is_adapter_folder(folder) && is_whole();
  }

  // transformers caches an embedding model without the files that say how it pools, and a guess gives other vectors.
  std::optional<std::string> missing_sentence_file(const std::string& commit) const {
    if (need_ == Need::tokenizer) return std::nullopt;
    const std::filesystem::path folder = cache_.snapshot(commit);
    std::vector<std::string> names = sentence_files(folder);
    if (names.empty() && !is_settled(commit, kModulesFile) && needs_modules(Json::load(folder / kConfigFile)))
      return kModulesFile;
    std::erase_if(names, [&](const std::string& name) { return is_settled(commit, name); });
    return names.empty() ? std::nullopt : std::optional(names[0]);
  }

  // A GGUF file that has the tag is preferred to a conversion.
  bool converts_among(const std::vector<std::string>& names) const {
    return conversion_ && !choose_gguf(names, name_.tag, /*is_all=*/true);
  }

  // Only the hub can tell that it has no such file, so it is asked until there is a copy.
  bool was_converted(const std::string& commit) const {
    return converts_among(names_in(cache_.gguf_listing(commit).value_or(FileSizes()))) &&
           is_file(converted_file({folder_model(commit)}, options_.cache));
  }

  std::optional<LocalModel> find_cached(const std::string& commit, bool is_last_resort) const {
    if (has_folder_model(commit) && (name_.tag.empty() || is_last_resort || was_converted(commit)))
      return folder_model(commit);
    if (const auto file = cached_gguf(commit, is_last_resort)) return gguf_model(commit, *file);
    return std::nullopt;
  }

  // A drafter that has outlasted its model in the cache must not pass for it.
  std::optional<std::string> cached_gguf(const std::string& commit, bool is_last_resort) const {
    std::optional<std::string> file = choose_gguf(cache_.files(commit), name_.tag, is_last_resort);
    if (!file || !is_drafter_name(*file) || is_drafter_name(name_.tag + "-")) return file;
    const std::vector<std::string> models = whole_models(names_in(cache_.gguf_listing(commit).value_or(FileSizes())));
    return std::ranges::all_of(models, is_drafter_name) ? file : std::nullopt;
  }

  // Fetches the small files that a snapshot which can run may lack, without changing its commit or waiting long.
  // Returns false if the hub refuses that commit.
  bool complete(const std::string& commit) const {
    const std::filesystem::path folder = cache_.snapshot(commit);
    const bool lacks_settings = !lacks_nothing(commit);
    // transformers fetches the named templates, but leaves no mark where there are none.
    if (!lacks_settings && (is_settled(commit, kToolTemplateFile) || !is_own_download(folder))) return true;
    try {
      if (options_.offline) fail(ErrorKind::network, "Offline");
      HttpClient http(options_, reporter_);
      http.set_patient(false);
      const Listing listing = list_repository(http, name_.id, commit);
      const auto fetch_if_missing = [&](const std::string& name) {  // one that is there may have been edited
        if (!is_file(folder / name)) fetch_if_listed(http, listing, name);
      };
      http.set_patient(lacks_settings);
      fetch_if_missing(kTokenizerFile);
      if (reads_sentencepiece_files(folder)) std::ranges::for_each(kSentencePieceFiles, fetch_if_missing);
      std::ranges::for_each(kOptionalFiles, fetch_if_missing);
      fetch_if_missing(kModulesFile);
      std::ranges::for_each(sentence_files(folder), fetch_if_missing);
    } catch (const Error& error) {
      if (!lacks_settings) return true;
      if (error.kind() == ErrorKind::not_found) return false;
      if (missing_sentence_file(commit)) throw;
      tell_of_fall_back(error.what(), commit);
    }
    return true;
  }

  bool is_settled(const std::string& commit, const std::string& name) const {
    return is_file(cache_.snapshot(commit) / name) || cache_.is_known_absent(commit, name);
  }

  // Another program may have cached the weights without the added tokens, the chat template or the sampling defaults.
  bool lacks_nothing(const std::string& commit) const {
    const std::filesystem::path folder = cache_.snapshot(commit);
    const auto settled = [&](const char* name) { return is_settled(commit, name); };
    const bool has_added_tokens =
        is_file(folder / kTokenizerFile) || (settled(kTokenizerFile) && settled(kAddedTokensFile));
    const bool has_tokenizer_settings = has_added_tokens && settled(kTokenizerConfigFile);
    const Json config = Json::load(folder / kConfigFile);
    if (needs_modules(config)) return has_tokenizer_settings;
    // Other kinds of model share a chat model's class. Their names are reason enough to ask, and decide nothing.
    if ((is_named_with(folder, "embed") || is_named_with(folder, "rerank")) && !settled(kModulesFile)) return false;
    if (is_classifier_class(config)) return has_tokenizer_settings && settled(kModulesFile);
    const bool has_template = is_file(folder / kChatTemplateFile) ||
                              Json::load_optional(folder / kTokenizerConfigFile)["chat_template"] ||
                              (settled(kChatTemplateFile) && settled(kProcessorTemplateFile));
    return has_tokenizer_settings && settled(kGenerationConfigFile) && has_template;
  }

  bool is_own_download(const std::filesystem::path& snapshot) const {
    const std::filesystem::path blob = link_target(snapshot / kConfigFile);
    // On a disk without links, an earlier version left no receipt to go by.
    return blob.empty() || is_file(cache_.receipt(blob.filename().string()));
  }

  // Without the hub, any snapshot that can run is better than none.
  std::optional<std::string> usable_commit() const {
    for (const std::string& commit : cache_.commits()) {
      if (has_folder_model(commit) || cached_gguf(commit, /*is_last_resort=*/true)) return commit;
    }
    return std::nullopt;
  }

  std::optional<LocalModel> fall_back(std::string_view reason) const {
    const std::optional<std::string> commit = usable_commit();
    if (!commit) return std::nullopt;
    tell_of_fall_back(reason, *commit);
    return find_cached(*commit, /*is_last_resort=*/true);
  }

  void tell_of_fall_back(std::string_view reason, const std::string& commit) const {
    reporter_.notice(fmt::format("{}; using what is cached of {} at commit {:.8}", reason, name_.id, commit));
  }

  LocalModel download_gguf(HttpClient& http, const Listing& listing) const {
    const std::vector<std::string> names = names_in(listing.files);
    const auto file = choose_gguf(names, name_.tag, /*is_all=*/true);
    if (!file) fail_to_choose(names, name_.tag, name_.id);
    return download_parts(http, listing, *file);
  }

  LocalModel download_parts(HttpClient& http, const Listing& listing, const std::string& file) const {
    const std::vector<RemoteFile> parts = all_listed(listing, gguf::split_parts(file));
    if (needs_judging(listing, parts)) preview_gguf({http, name_.id, listing.commit, parts}, judge_);
    fetch_all(http, listing, parts);
    return gguf_model(listing.commit, file);
  }

  // The hub hides the hashes of a gated model, and fetching says so.
  bool needs_judging(const Listing& listing, const std::vector<RemoteFile>& weights) const {
    return judge_ && std::ranges::any_of(weights, [&](const RemoteFile& file) {
             return !file.hash.empty() && !cache_.has_link(listing.commit, file) && !cache_.has_blob(file);
           });
  }

  // The weights come last, since they mark it as whole.
  LocalModel download_adapter(HttpClient& http, const Listing& listing) const {
    std::vector<std::string> names = {kAdapterConfigFile,     kTokenizerConfigFile, kChatTemplateFile,
                                      kProcessorTemplateFile, kDefaultTemplateFile, kToolTemplateFile,
                                      kAdapterWeightsFile};
    std::erase_if(names, [&](const std::string& name) { return !listing.files.contains(name); });
    fetch_all(http, listing, all_listed(listing, names));
    return folder_model(listing.commit);
  }

  const RemoteFile& listed(const Listing& listing, const std::string& name) const {
    if (!listing.files.contains(name)) fail(ErrorKind::unsupported, "{} has no {}, which hunch needs", name_.id, name);
    return listing.files.at(name);
  }

  std::vector<RemoteFile> all_listed(const Listing& listing, const std::vector<std::string>& names) const {
    std::vector<RemoteFile> files(names.size());
    std::ranges::transform(names, files.begin(), [&](const std::string& name) { return listed(listing, name); });
    return files;
  }

  void fetch_all(HttpClient& http, const Listing& listing, const std::vector<RemoteFile>& files) const {
    cache_.expect_room(listing.commit, files);
    for (const RemoteFile& file : files) cache_.fetch(http, listing.commit, file, reporter_);
  }

  void fetch_small(HttpClient& http, const Listing& listing, const std::string& name) const {
    if (listed(listing, name).size > Json::kMaxBytes) {
      fail(ErrorKind::bad_file, "{} of {} is larger than the limit of {} bytes", name, name_.id, Json::kMaxBytes);
    }
    cache_.fetch(http, listing.commit, listed(listing, name), reporter_);
  }

  void fetch_if_listed(HttpClient& http, const Listing& listing, const std::string& name) const {
    if (listing.files.contains(name)) return fetch_small(http, listing, name);
    cache_.mark_absent(listing.commit, name);
  }

  // A model that is refused leaves nothing behind in the cache.
  LocalModel download_safetensors(HttpClient& http, const Listing& listing) const {
    std::vector<std::pair<const RemoteFile*, bool>> missing;  // from the snapshot, and whether the blob is too
    for (const auto& [name, file] : listing.files) {
      if (!is_file(cache_.snapshot(listing.commit) / name)) missing.emplace_back(&file, !cache_.has_blob(file));
    }
    std::vector<RemoteFile> weights;
    try {
      weights = fetch_all_but_weights(http, listing);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::network) throw;
      reporter_.throw_if_cancelled();
      for (const auto& [file, lacked_blob] : missing) {
        // Weights that have come meanwhile are another process's.
        if (file->name.ends_with(".safetensors") || file->name.ends_with(".gguf")) continue;
        if (cache_.has_link(listing.commit, *file)) cache_.discard(listing.commit, *file, lacked_blob);
      }
      cache_.remove_if_empty();
      throw;
    }
    fetch_all(http, listing, weights);
    return folder_model(listing.commit);
  }

  // Small files and headers come first, and are checked, so that a model that cannot run costs no long download.
  // Returns the weights that are needed.
  std::vector<RemoteFile> fetch_all_but_weights(HttpClient& http, const Listing& listing) const {
    const auto fetch_optional = [&](const std::string& name) { fetch_if_listed(http, listing, name); };
    const std::filesystem::path folder = cache_.snapshot(listing.commit);

    fetch_small(http, listing, kConfigFile);
    if (need_ == Need::whole_model) {
      fetch_optional(kModulesFile);
      std::ranges::for_each(sentence_files(folder), fetch_optional);
      check_config(folder);
    }
    const bool lacks_tokenizer = !listing.files.contains(kTokenizerFile) && !listing.files.contains(kSentencePieceFile);
    if (lacks_tokenizer && listing.files.contains(kTiktokenFile)) {
      fetch_small(http, listing, kTiktokenFile);
    } else if (lacks_tokenizer && listing.files.contains(kWordListFile)) {
      fetch_small(http, listing, kWordListFile);
    } else if (lacks_tokenizer && (need_ == Need::tokenizer || needs_tokenizer(folder))) {
      fail(ErrorKind::unsupported, "{} has no {} and no {}; hunch needs one of them", name_.id, kTokenizerFile,
           kSentencePieceFile);
    }
    fetch_optional(kTokenizerFile);
    if (reads_sentencepiece_files(folder)) std::ranges::for_each(kSentencePieceFiles, fetch_optional);
    std::ranges::for_each(kOptionalFiles, fetch_optional);
    if (need_ == Need::tokenizer) return {};
    check_tokenizer(folder);

    std::vector<std::string> names = {kWeightsFile};
    if (!listing.files.contains(kWeightsFile)) {
      fetch_small(http, listing, kWeightsIndexFile);
      names = weight_files(folder);
    }
    std::vector<RemoteFile> weights = all_listed(listing, names);
    cache_.expect_room(listing.commit, weights);
    if (needs_judging(listing, weights)) preview_safetensors({http, name_.id, listing.commit, weights}, folder, judge_);
    return weights;
  }

  const RepositoryName& name_;
  Need need_;
  const HubOptions& options_;
  const Reporter& reporter_;
  const Judge& judge_;
  RepositoryCache cache_;
  std::optional<ConversionTag> conversion_;  // that the tag asks for, if no GGUF file has it
};

}  // namespace

bool has_required_files(const std::filesystem::path& folder, Need need) {
  if (!is_file(folder / kConfigFile)) return false;
  if (need == Need::tokenizer) return has_tokenizer(folder);
  if (!has_tokenizer(folder) && needs_tokenizer(folder)) return false;
  const std::vector<std::string> weights = weight_files(folder);
  return !weights.empty() &&
         std::ranges::all_of(weights, [&](const std::string& name) { return is_file(folder / name); });
}

bool is_whole_adapter(const std::filesystem::path& folder) {
  return is_adapter_folder(folder) && is_file(folder / kAdapterWeightsFile);
}

LocalModel repository_model(const std::string& id, const std::filesystem::path& snapshot) {
  return {is_adapter_folder(snapshot) ? LocalModel::Format::peft : LocalModel::Format::safetensors, snapshot,
          id.substr(id.find('/') + 1), id};
}

LocalModel fetch_model(const RepositoryName& name, Need need, const HubOptions& options, const Reporter& reporter,
                       const Judge& judge) {
  // ":Q4_K_M.gguf" asks for a GGUF file with that tag, and never for a conversion.
  RepositoryName wanted = name;
  const std::string word = name.tag.substr(0, name.tag.rfind('.'));
  if (name.commit.empty() && name.tag.ends_with(".gguf") && conversion_tag(word)) wanted.tag = word;
  return Repository(wanted, need, options, reporter, judge, conversion_tag(name.tag)).fetch();
}

}  // namespace hunch::hub
