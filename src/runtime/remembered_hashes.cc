#include "runtime/remembered_hashes.h"

#include <fmt/format.h>

#include <chrono>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr RecordFormat kHashes{"hashes", 1};
constexpr const char* kVersionRecord = "file";
constexpr double kMsBetweenSaves = 5000;  // the most work that a killed process loses

std::vector<int32_t> words_of(std::string_view text) {
  std::vector<int32_t> words(text.size() / sizeof(int32_t));
  std::memcpy(words.data(), text.data(), words.size() * sizeof(int32_t));
  return words;
}

// A second write within one tick of the file system's clock leaves the times as they were. A tick is 10 ms at most, or
// 2 s where times have no fraction.
int64_t end_of_tick(int64_t time) {
  constexpr int64_t kSecond = 1'000'000'000;
  return std::min(time, INT64_MAX - 2 * kSecond) + (time % kSecond == 0 ? 2 * kSecond : kSecond / 50);
}

}  // namespace

std::optional<FileVersion> FileVersion::of(const gguf::Reader& file) {
  std::set<std::string> paths;
  for (const gguf::Tensor& tensor : file.tensors()) paths.insert(tensor.file->path().string());
  FileVersion version{};
  for (const std::string& path : paths) {
    const std::optional<FileState> now = FileState::of(path);
    if (!now) return std::nullopt;
    std::error_code ignored;
    version.place = hash_bytes(std::filesystem::weakly_canonical(path, ignored).string(), version.place);
    version.state = hash_bytes(
        fmt::format("{} {} {} {} {}", now->device, now->inode, now->size, now->written, now->changed), version.state);
    version.settled = std::max(version.settled, end_of_tick(now->changed));
  }
  return file.has_changed() ? std::nullopt : std::optional(version);
}

RememberedHashes::RememberedHashes(const Model& model, const std::filesystem::path& folder) {
  const std::optional<FileVersion>& version = model.parts().version;
  if (folder.empty() || !version) return;
  file_ = folder / fmt::format("{:016x}.v{}", version->place, kHashes.version);
  // Another release may translate one of Ollama's forms into other bytes.
  version_ = words_of(fmt::format("{:016x}", hash_bytes(HUNCH_VERSION, version->state)));
  settled_ = version->settled;
  known_ = stored();
}

Records RememberedHashes::stored() const {
  try {
    Records records = kHashes.read(file_);
    if (records[kVersionRecord] == version_) return records;
  } catch (const Error&) {  // the hashes are computed again
  }
  return {{kVersionRecord, version_}};
}

std::string RememberedHashes::get(const std::string& name, size_t digits, const std::function<std::string()>& compute) {
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(name); found != known_.end()) {
    std::string hash(reinterpret_cast<const char*>(found->second.data()), found->second.size() * sizeof(int32_t));
    if (hash.size() == digits && hash.find_first_not_of("0123456789abcdef") == std::string::npos) return hash;
  }
  lock.unlock();
  const bool is_settled = std::chrono::system_clock::now().time_since_epoch() >= std::chrono::nanoseconds(settled_);
  std::string hash = compute();
  lock.lock();
  known_[name] = words_of(hash);
  if (is_settled && !file_.empty()) unsaved_[name] = known_[name];
  if (since_save_.milliseconds() >= kMsBetweenSaves) save_locked();
  return hash;
}

void RememberedHashes::save() {
  const std::lock_guard lock(mutex_);
  save_locked();
}

// Other processes may have added to the file meanwhile.
void RememberedHashes::save_locked() {
  since_save_ = {};
  if (unsaved_.empty()) return;
  try {
    Records records = std::exchange(unsaved_, {});
    records.merge(stored());
    std::error_code ignored;
    create_directories(file_.parent_path(), ignored);
    kHashes.write(file_, records);
  } catch (const std::exception&) {  // the next start computes them again
  }
}

}  // namespace hunch
