#include "hub/converted_cache.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "gguf/split.h"
#include "hub/convert/convert.h"
#include "hub/digest.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxStampBytes = 4096;
constexpr size_t kNameBytes = 100;  // leaves room for the suffixes in a file name of 255 bytes
constexpr size_t kOriginDigits = 16;
constexpr const char* kCopySuffix = "-Q8_0.gguf";

// Changes whenever the file is written, at the cost of a stat. Hashing gigabytes would delay every start.
std::string size_and_time(const std::filesystem::path& path) {
  if (!is_file(path)) return "absent";
  const auto ticks = static_cast<int64_t>(std::filesystem::last_write_time(path).time_since_epoch().count());
  return fmt::format("{} {}", std::filesystem::file_size(path), ticks);
}

std::string fingerprint_of(const std::filesystem::path& folder, const std::vector<std::string>& names) {
  Digest digest(Digest::Algorithm::sha256);
  for (const std::string& name : names) {
    // In the hub's cache a link's target is the hash of the content, so a commit that changes only a README is a hit.
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(folder / name, not_a_link);
    digest.add(fmt::format("{} {} {}\n", name, target.string(), size_and_time(folder / name)));
  }
  return digest.finish();
}

// Which files count depends on the kind of tokenizer, and parsing tokenizer.json to learn that would delay every start.
// So a stamp holds the fingerprint that fits its conversion, and may match either.
struct Fingerprints {
  explicit Fingerprints(const Recipe& recipe) {
    add(recipe.base);
    for (const Recipe::Addition& addition : recipe.additions) add(addition.adapter);
  }

  void add(const LocalModel& model) {
    const bool is_gguf = model.format == LocalModel::Format::gguf;
    const std::filesystem::path folder = is_gguf ? model.path.parent_path() : model.path;
    std::vector<std::string> names = is_gguf ? gguf::split_parts(model.path.filename().string()) : weight_files(folder);
    if (model.format == LocalModel::Format::peft) names = {kAdapterConfigFile, kAdapterWeightsFile};
    if (!is_gguf) {
      names.insert(names.end(), {kConfigFile, kTokenizerFile});
      names.insert(names.end(), kOptionalFiles.begin(), kOptionalFiles.end());
    }
    byte_level += fingerprint_of(folder, names);
    if (!is_gguf) names.insert(names.end(), kSentencePieceFiles.begin(), kSentencePieceFiles.end());
    sentencepiece += fingerprint_of(folder, names);
  }

  std::string byte_level;
  std::string sentencepiece;
};

// A converted file and its stamp, which records what it was made from and how it looked then.
class CacheEntry {
 public:
  CacheEntry(const Recipe& recipe, const std::filesystem::path& cache) {
    Digest origin(Digest::Algorithm::sha256);
    origin.add(recipe.base.origin);
    // A repository may have several GGUF files.
    if (recipe.base.format == LocalModel::Format::gguf) origin.add("\n" + recipe.base.name);
    for (const auto& [adapter, scale] : recipe.additions)
      origin.add(fmt::format("\n{}\n{}\n{}", adapter.origin, adapter.name, scale));
    std::string name = recipe.name().substr(0, kNameBytes);
    std::ranges::replace(name, '/', '-');
    stem_ = cache / "converted" / fmt::format("{}-{}", name, origin.finish().substr(0, kOriginDigits));
  }

  std::filesystem::path file() const { return stem_ + kCopySuffix; }
  std::filesystem::path lock_file() const { return stem_ + ".lock"; }

  bool is_current(const Fingerprints& source) const {
    try {
      const std::string stored = read_text(stamp_file(), kMaxStampBytes);
      if (stored != stamp(source.byte_level) && stored != stamp(source.sentencepiece)) return false;
      const gguf::Reader readable(file());
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void mark_current(std::string_view fingerprint) const { write_text(stamp_file(), stamp(fingerprint)); }

 private:
  std::filesystem::path stamp_file() const { return stem_ + ".stamp"; }

  std::string stamp(std::string_view fingerprint) const {
    return fmt::format("converter {}\nsource {}\noutput {}\n", kConverterVersion, fingerprint, size_and_time(file()));
  }

  std::string stem_;
};

}  // namespace

std::filesystem::path cached_conversion(const Recipe& recipe, const std::filesystem::path& cache,
                                        const Reporter& reporter) {
  if (cache.empty()) fail(ErrorKind::invalid_argument, "no folder is set for converted models");
  const CacheEntry entry(recipe, cache);
  if (entry.is_current(Fingerprints(recipe))) return entry.file();

  const FileLock lock(entry.lock_file(), "convert " + recipe.name(), reporter);
  // Taken before the source is read, so that a change during the conversion makes the result stale.
  const Fingerprints source(recipe);
  if (!entry.is_current(source)) {
    Plan plan = plan_recipe(recipe, /*keeps_types=*/true);
    const bool is_byte_level = plan.metadata.string("tokenizer.ggml.model") == "gpt2";
    write_plan(std::move(plan), entry.file(), WeightType::q8_0, recipe.name(), reporter);
    entry.mark_current(is_byte_level ? source.byte_level : source.sentencepiece);
  }
  return entry.file();
}

std::filesystem::path converted_file(const Recipe& recipe, const std::filesystem::path& cache) {
  return CacheEntry(recipe, cache).file();
}

std::vector<ConvertedCopy> converted_copies(const std::filesystem::path& cache) {
  std::vector<ConvertedCopy> copies;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(cache / "converted", absent)) {
    const std::string file = entry.path().filename();
    if (!file.ends_with(kCopySuffix) || file.size() <= std::strlen(kCopySuffix) + kOriginDigits + 1) continue;
    const std::string stem = file.substr(0, file.size() - std::strlen(kCopySuffix));
    const std::filesystem::path folder = entry.path().parent_path();
    copies.push_back({stem.substr(0, stem.size() - kOriginDigits - 1),
                      {entry.path(), folder / (stem + ".stamp"), folder / (stem + ".lock")}});
  }
  std::ranges::sort(copies, {}, &ConvertedCopy::files);
  return copies;
}

}  // namespace hunch::hub
