#include "hub/converted_cache.h"

#include "base/error.h"
#include "hub/convert/convert.h"
#include "hub/digest.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxStampBytes = 4096;
constexpr size_t kNameBytes = 100;  // leaves room for the suffixes in a file name of 255 bytes
constexpr size_t kOriginDigits = 16;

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
  explicit Fingerprints(const std::filesystem::path& folder) {
    std::vector<std::string> names = weight_files(folder);
    names.insert(names.end(), {kConfigFile, kTokenizerFile});
    names.insert(names.end(), kOptionalFiles.begin(), kOptionalFiles.end());
    byte_level = fingerprint_of(folder, names);
    names.insert(names.end(), kSentencePieceFiles.begin(), kSentencePieceFiles.end());
    sentencepiece = fingerprint_of(folder, names);
  }

  std::string byte_level;
  std::string sentencepiece;
};

// A converted file and its stamp, which records what it was made from and how it looked then.
class CacheEntry {
 public:
  CacheEntry(const LocalModel& model, const std::filesystem::path& cache) {
    const std::string origin = Digest(Digest::Algorithm::sha256).add(model.origin).finish();
    stem_ =
        cache / "converted" / fmt::format("{}-{}", model.name.substr(0, kNameBytes), origin.substr(0, kOriginDigits));
  }

  std::filesystem::path file() const { return stem_ + "-Q8_0.gguf"; }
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

std::filesystem::path cached_conversion(const LocalModel& model, const std::filesystem::path& cache,
                                        const Reporter& reporter) {
  if (cache.empty()) fail(ErrorKind::invalid_argument, "no folder is set for converted models");
  const CacheEntry entry(model, cache);
  if (entry.is_current(Fingerprints(model.path))) return entry.file();

  const FileLock lock(entry.lock_file(), "convert " + model.name, reporter);
  // Taken before the source is read, so that a change during the conversion makes the result stale.
  const Fingerprints source(model.path);
  if (!entry.is_current(source)) {
    Plan plan = plan_safetensors(model.path, model.name);
    const bool is_byte_level = plan.metadata.string("tokenizer.ggml.model") == "gpt2";
    write_plan(std::move(plan), entry.file(), WeightType::q8_0, model.name, reporter);
    entry.mark_current(is_byte_level ? source.byte_level : source.sentencepiece);
  }
  return entry.file();
}

}  // namespace hunch::hub
