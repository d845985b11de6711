#include "hub/converted_cache.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/file_names.h"
#include "base/network_paths.h"
#include "base/os/attributes.h"
#include "base/verified_file.h"
#include "hub/conversion_tags.h"
#include "hub/convert/convert.h"
#include "hub/convert/image_encoder.h"
#include "hub/digest.h"
#include "hub/download/verify.h"
#include "hub/files.h"
#include "hub/model_folder.h"
#include "hub/sources.h"
#include "hub/stamp.h"

namespace hunch::hub {
namespace {

constexpr size_t kNameBytes = 100;  // leaves room for the suffixes in a file name of 255 bytes
constexpr size_t kOriginDigits = 16;
constexpr int kFirstVersionWithChecksums = 2;

std::string size_and_time(const std::filesystem::path& path) {
  if (!is_file(path)) return "absent";
  const auto ticks = static_cast<int64_t>(os::time_written(path).time_since_epoch().count());
  return fmt::format("{} {}", std::filesystem::file_size(path), ticks);
}

std::string copy_suffix(const ConversionTag& tag) { return fmt::format("-{}.gguf", tag.name); }

// A converted file, with its stamp, its checksums and its lock.
class CacheEntry {
 public:
  CacheEntry(const Recipe& recipe, const std::filesystem::path& folder) : suffix_(copy_suffix(tag_of(recipe.base))) {
    Digest origin(Digest::Algorithm::sha256);
    origin.add(recipe.base.origin);
    // A repository may have several GGUF files.
    if (recipe.base.format == LocalModel::Format::gguf) origin.add("\n" + recipe.base.name);
    for (const auto& [adapter, scale] : recipe.additions)
      origin.add(fmt::format("\n{}\n{}\n{}", adapter.origin, adapter.name, scale));
    const std::string name = as_file_name_start(recipe.name().substr(0, kNameBytes));
    stem_ = (folder / fmt::format("{}-{}", name, origin.finish().substr(0, kOriginDigits))).string();
  }

  // Nothing unless `file` has the place and the name of a copy.
  static std::optional<CacheEntry> of(const std::filesystem::path& file) {
    const std::filesystem::path place = full_path(file);
    const std::string name = place.filename().string();
    if (place.parent_path().filename() != "converted") return std::nullopt;
    for (const ConversionTag& tag : kConversionTags) {
      const std::string suffix = copy_suffix(tag);
      if (name.ends_with(suffix) && name.size() > suffix.size() + kOriginDigits + 1)
        return CacheEntry((place.parent_path() / name.substr(0, name.size() - suffix.size())).string(), suffix);
    }
    return std::nullopt;
  }

  // A copy that a tag asked for goes by the name that asked for it.
  std::optional<std::string> tagged_name() const {
    const std::optional<Recipe> recipe = Stamp::load(stamp_file()).recipe;
    if (!recipe || !recipe->additions.empty() || tag_of(recipe->base).type == WeightType::q8_0) return std::nullopt;
    return recipe->base.origin;
  }
  std::string model_name() const {
    if (const auto tagged = tagged_name()) return *tagged;
    const std::string name = file().filename().string();
    return name.substr(0, name.size() - suffix_.size() - kOriginDigits - 1);
  }
  std::filesystem::path file() const { return stem_ + suffix_; }
  std::filesystem::path stamp_file() const { return stem_ + ".stamp"; }
  std::filesystem::path checksums_file() const { return stem_ + ".checksums"; }
  std::filesystem::path lock_file() const { return stem_ + ".lock"; }

  // The copy's image encoder, which has a stamp and checksums of its own.
  CacheEntry encoder() const { return {file().string() + kEncoderMark, ""}; }
  // The copy whose encoder `file` is.
  static std::optional<CacheEntry> with_encoder(const std::filesystem::path& file) {
    return file.extension() == kEncoderMark ? of(file.parent_path() / file.stem()) : std::nullopt;
  }

  // What the stamp says that it was made from, if that gives this very name and is still on the disk.
  std::optional<Recipe> surviving_recipe() const {
    std::optional<Recipe> recipe = Stamp::load(stamp_file()).recipe;
    if (!recipe || CacheEntry(*recipe, file().parent_path()).file() != file()) return std::nullopt;
    return Sources(*recipe, false).has_weights() ? recipe : std::nullopt;
  }

  // Reads all of it.
  bool is_whole() const {
    try {
      return BlockChecksums(InputFile(file())) == BlockChecksums::load(checksums_file());
    } catch (const Error&) {
      return false;
    }
  }

  // Reads the header, and leaves the weights to be verified as they are loaded.
  bool looks_whole(const Stamp& stamp) const {
    try {
      const gguf::Reader readable(file(), [&](const std::filesystem::path& path) {
        return std::make_shared<const VerifiedFile>(path, BlockChecksums::load(checksums_file()),
                                                    []() -> BlockChecksums { fail(ErrorKind::bad_file, "damaged"); });
      });
      return stamp.output == size_and_time(file());
    } catch (const Error&) {
      return false;
    }
  }

 private:
  static constexpr const char* kEncoderMark = ".mmproj";

  CacheEntry(std::string stem, std::string suffix) : stem_(std::move(stem)), suffix_(std::move(suffix)) {}

  std::string stem_;
  std::string suffix_;
};

// Brings one copy up to date with its recipe.
class Update {
 public:
  Update(CacheEntry entry, const Recipe& recipe, const HubOptions& options, const Reporter& reporter)
      : entry_(std::move(entry)), recipe_(recipe), options_(options), reporter_(reporter) {}

  void run(bool reads_weights) {
    if (!reads_weights && is_current()) return;
    reporter_.throw_if_cancelled();  // all that follows reads whole files
    std::optional<FileLock> lock;
    try {
      lock.emplace(entry_.lock_file(), "convert " + recipe_.name(), reporter_);
    } catch (const Error& error) {  // a cache that cannot be written may still hold a good copy
      if (!holds_the_same() && !can_keep_older_copy(error)) throw;
      return;
    }
    if ((!reads_weights && is_current()) || holds_the_same()) return;
    try {
      convert();
    } catch (const Error& error) {
      if (!can_keep_older_copy(error)) throw;
    }
  }

  bool has_verified_sources() const { return has_verified_sources_; }

 private:
  bool is_current() const {
    const Stamp stamp = Stamp::load(entry_.stamp_file());
    return stamp.converter == kConverterVersion &&
           (stamp.source == Sources(recipe_, false).state() || stamp.source == Sources(recipe_, true).state()) &&
           entry_.looks_whole(stamp);
  }

  // Times also change when files are copied or touched, and comparing the bytes is far quicker than converting.
  bool holds_the_same() const {
    Stamp stamp = Stamp::load(entry_.stamp_file());
    if (stamp.converter != kConverterVersion || !is_file(entry_.file())) return false;
    const bool with_sentencepiece = stamp.contents.starts_with(kSentencePieceMark);
    const Sources sources(recipe_, with_sentencepiece);
    const std::string state = sources.state(), output = size_and_time(entry_.file());
    if (stamp.source != state && stamp.contents != contents(sources, with_sentencepiece)) return false;
    if (!entry_.is_whole()) {
      reporter_.notice(fmt::format("The converted copy of {} is damaged; making it again", recipe_.name()));
      return false;
    }
    try {
      Stamp{kConverterVersion, state, output, stamp.contents, recipe_}.save(entry_.stamp_file());
    } catch (const Error&) {  // the next start compares again
    }
    return true;
  }

  std::string contents(const Sources& sources, bool with_sentencepiece) const {
    return fmt::format("{}{}", with_sentencepiece ? kSentencePieceMark : "", sources.contents(options_));
  }

  void convert() {
    const Sources all(recipe_, true);
    all.verify(options_, reporter_);
    has_verified_sources_ = true;
    const std::string before = all.state();
    Plan plan = plan_recipe(recipe_, /*keeps_types=*/true);
    const bool with_sentencepiece = plan.metadata.string("tokenizer.ggml.model") != "gpt2";
    const Sources sources(recipe_, with_sentencepiece);
    Stamp stamp{kConverterVersion, sources.state(), "", contents(sources, with_sentencepiece), recipe_};
    if (Sources(recipe_, true).state() != before)
      fail(ErrorKind::io, "the files of {} have changed since they were opened; try again", recipe_.name());

    write_plan(std::move(plan), entry_.file(), tag_of(recipe_.base).type, recipe_.name(), reporter_);
    stamp.output = size_and_time(entry_.file());
    BlockChecksums(InputFile(entry_.file())).save(entry_.checksums_file());
    stamp.save(entry_.stamp_file());
  }

  // A model that ran before an upgrade still runs after it on a full or read-only disk, or offline. But a source that
  // this version refuses was converted wrongly.
  bool can_keep_older_copy(const Error& cause) const {
    const Stamp stamp = Stamp::load(entry_.stamp_file());
    if (cause.kind() == ErrorKind::unsupported || stamp.converter >= kConverterVersion ||
        stamp.output != size_and_time(entry_.file()) || !Sources(recipe_, false).is_older_than(entry_.file())) {
      return false;
    }
    reporter_.notice(fmt::format("Using the copy of {} that an earlier version of hunch converted: {}", recipe_.name(),
                                 cause.what()));
    return true;
  }

  static constexpr std::string_view kSentencePieceMark = "sentencepiece ";

  CacheEntry entry_;
  const Recipe& recipe_;
  const HubOptions& options_;
  const Reporter& reporter_;
  bool has_verified_sources_ = false;
};

// Brings the image encoder of a current copy up to date. Its stamp has no recipe, and has in `contents` the reason why
// there is no encoder, so that a refusal is not worked out again at each start.
class EncoderUpdate {
 public:
  EncoderUpdate(const CacheEntry& copy, const Recipe& recipe, const Reporter& reporter)
      : copy_(copy), entry_(copy.encoder()), recipe_(recipe), reporter_(reporter) {}

  void run(bool reads_weights, bool has_verified_sources, const HubOptions& options) const {
    if (recipe_.base.format != LocalModel::Format::safetensors || !describes_image_encoder(recipe_.base.path)) return;
    if (is_current(reads_weights)) return;
    const FileLock lock(copy_.lock_file(), "convert " + recipe_.name(), reporter_);
    if (is_current(reads_weights)) return;
    if (!has_verified_sources) Sources(recipe_, false).verify(options, reporter_);
    convert();
  }

  // The copy's stamp has a hash of the weights and of config.json, which ties the encoder to that very copy.
  static std::string hash_of_copy(const CacheEntry& copy) { return Stamp::load(copy.stamp_file()).contents + " "; }

 private:
  std::string source() const {
    std::string hashes = hash_of_copy(copy_);
    for (const char* name : {kImageProcessorFile, kProcessorFile}) {
      const std::filesystem::path file = recipe_.base.path / name;
      hashes += fmt::format("{} ", is_file(file) ? BlockChecksums(InputFile(file)).digest() : 0);
    }
    return hashes;
  }

  bool is_current(bool reads_weights) const {
    const Stamp stamp = Stamp::load(entry_.stamp_file());
    if (stamp.converter != kImageEncoderVersion || stamp.source != source()) return false;
    return !stamp.contents.empty() || (!reads_weights && entry_.looks_whole(stamp)) || entry_.is_whole();
  }

  void convert() const {
    Stamp stamp{kImageEncoderVersion, source()};
    remove_file(entry_.stamp_file());
    try {
      write_plan(plan_image_encoder(recipe_), entry_.file(), image_encoder_type(tag_of(recipe_.base).type),
                 "the image encoder of " + recipe_.name(), reporter_);
      BlockChecksums(InputFile(entry_.file())).save(entry_.checksums_file());
    } catch (const Error& error) {
      reporter_.throw_if_cancelled();
      if (error.kind() == ErrorKind::io) throw;
      remove_file(entry_.file());
      stamp.contents = error.what();
      std::ranges::replace(stamp.contents, '\n', ' ');
    }
    stamp.output = size_and_time(entry_.file());
    stamp.save(entry_.stamp_file());
  }

  const CacheEntry& copy_;
  CacheEntry entry_;
  const Recipe& recipe_;
  const Reporter& reporter_;
};

void update_with_encoder(const CacheEntry& copy, const Recipe& recipe, const HubOptions& options,
                         const Reporter& reporter) {
  Update update(copy, recipe, options, reporter);
  update.run(/*reads_weights=*/options.updates);
  if (!options.wants_encoder) return;
  try {
    with_own_errors(recipe.name(), [&] {
      EncoderUpdate(copy, recipe, reporter).run(options.updates, update.has_verified_sources(), options);
    });
  } catch (const Error& error) {  // as on a full or read-only disk, where the text model still runs
    reporter.throw_if_cancelled();
    reporter.notice(fmt::format("The image encoder of {} was not converted: {}", recipe.name(), error.what()));
  }
}

// Of the copy, or of its encoder.
BlockChecksums restore_copy(const CacheEntry& copy, bool is_encoder, const HubOptions& options,
                            const Reporter& reporter) {
  const CacheEntry entry = is_encoder ? copy.encoder() : copy;
  try {
    const std::optional<Recipe> recipe = copy.surviving_recipe();
    if (!recipe) fail(ErrorKind::not_found, "the files that it was converted from are gone");
    with_own_errors(recipe->name(), [&] {
      Update(copy, *recipe, options, reporter).run(/*reads_weights=*/!is_encoder);
      if (is_encoder)
        EncoderUpdate(copy, *recipe, reporter).run(/*reads_weights=*/true, /*has_verified_sources=*/false, options);
    });
    return BlockChecksums::load(entry.checksums_file());
  } catch (const Error& error) {
    fail(ErrorKind::bad_file, "{} is damaged, and cannot be made again: {}", entry.file().string(), error.what());
  }
}

}  // namespace

std::filesystem::path cached_conversion(const Recipe& recipe, const HubOptions& options, const Reporter& reporter) {
  if (options.cache.empty()) fail(ErrorKind::invalid_argument, "no folder is set for converted models");
  const CacheEntry entry(recipe, options.cache / "converted");
  update_with_encoder(entry, recipe, options, reporter);
  return entry.file();
}

void refresh_if_converted(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter) {
  const std::optional<CacheEntry> entry = CacheEntry::of(file);
  if (!entry) return;
  try {
    if (const std::optional<Recipe> recipe = entry->surviving_recipe())
      return update_with_encoder(*entry, *recipe, options, reporter);
  } catch (const Error& error) {
    return reporter.notice(fmt::format("Using {} as it was last converted: {}", entry->model_name(), error.what()));
  }
  if (const int version = Stamp::load(entry->stamp_file()).converter; version > 0 && version < kConverterVersion) {
    reporter.notice(fmt::format("An earlier version of hunch converted {}; name its source once to convert it again",
                                entry->model_name()));
  }
}

void restore_if_converted(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter) {
  if (CacheEntry::of(file)) const BlockChecksums read_through(*open_weights(file, options, reporter));
}

std::shared_ptr<const InputFile> open_weights(const std::filesystem::path& file, const HubOptions& options,
                                              const Reporter& reporter) {
  if (const auto download = DownloadedFile::at(file, options)) return download->open(reporter);
  const std::optional<CacheEntry> owner = CacheEntry::with_encoder(file);
  if (const std::optional<CacheEntry> copy = owner ? owner : CacheEntry::of(file)) {
    const int version = Stamp::load(copy->stamp_file()).converter;  // 0 if the stamp is lost
    std::optional<BlockChecksums> checksums = load_checksums((owner ? owner->encoder() : *copy).checksums_file());
    if (checksums && (version == 0 || version >= kFirstVersionWithChecksums)) {
      const auto restore = [copy = *copy, is_encoder = owner.has_value(), options, reporter] {
        return restore_copy(copy, is_encoder, options, reporter);
      };
      return std::make_shared<const VerifiedFile>(file, std::move(*checksums), restore);
    }
  }
  return std::make_shared<const InputFile>(file);
}

gguf::Reader open_gguf(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter) {
  if (file.empty()) return gguf::Reader(file);  // which says that there is no such file
  return with_own_errors(file.string(), [&] {
    return gguf::Reader(file, [&](const std::filesystem::path& part) { return open_weights(part, options, reporter); });
  });
}

std::optional<Recipe> recipe_of_copy(const std::filesystem::path& file) {
  const std::optional<CacheEntry> entry = CacheEntry::of(file);
  return entry ? entry->surviving_recipe() : std::nullopt;
}

std::optional<std::filesystem::path> encoder_of_copy(const std::filesystem::path& file) {
  const std::optional<CacheEntry> copy = CacheEntry::of(file);
  if (!copy) return std::nullopt;
  const Stamp stamp = Stamp::load(copy->encoder().stamp_file());
  if (!stamp.source.starts_with(EncoderUpdate::hash_of_copy(*copy))) return std::nullopt;
  if (!stamp.contents.empty()) fail(ErrorKind::unsupported, "{}", stamp.contents);
  return copy->encoder().file();
}

std::filesystem::path converted_file(const Recipe& recipe, const std::filesystem::path& cache) {
  return CacheEntry(recipe, cache / "converted").file();
}

std::vector<ConvertedCopy> converted_copies(const std::filesystem::path& cache) {
  std::vector<ConvertedCopy> copies;
  std::error_code absent;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(cache / "converted", absent)) {
    const std::optional<CacheEntry> entry = CacheEntry::of(file);
    if (!entry) continue;
    copies.push_back({entry->model_name(),
                      {file, entry->stamp_file(), entry->checksums_file(), entry->lock_file()},
                      entry->tagged_name().has_value()});
    const CacheEntry encoder = entry->encoder();
    for (const std::filesystem::path& part : {encoder.file(), encoder.stamp_file(), encoder.checksums_file()}) {
      if (is_file(part)) copies.back().files.push_back(part);
    }
  }
  std::ranges::sort(copies, {}, &ConvertedCopy::files);
  return copies;
}

}  // namespace hunch::hub
