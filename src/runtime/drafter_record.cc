#include "runtime/drafter_record.h"

#include <fmt/format.h>

#include <chrono>

#include "base/error.h"
#include "base/hash.h"
#include "base/record_file.h"

namespace hunch {
namespace {

constexpr RecordFormat kDrafterRecord{"drafter", 1};
constexpr size_t kMaxRefusalBytes = 1000;

}  // namespace

std::filesystem::path DrafterRecord::file_in(const std::filesystem::path& tuning_folder, const std::string& key) {
  if (tuning_folder.empty()) return {};
  return tuning_folder / "drafters" / fmt::format("{:016x}.v{}", hash_bytes(key), kDrafterRecord.version);
}

DrafterRecord DrafterRecord::load(const std::filesystem::path& file) try {
  using std::chrono::days;
  std::error_code absent;
  const std::filesystem::file_time_type written = last_write_time(file, absent);
  const auto now = std::filesystem::file_time_type::clock::now();
  if (absent || written < now - days(7) || written > now + days(1)) return {};
  Records records = kDrafterRecord.read(file);
  DrafterRecord record;
  if (const std::vector<int32_t>& doubt = records["doubt"]; doubt.size() == 2)
    record.doubt = {std::clamp(doubt[0], -Doubt::kLimit, Doubt::kLimit), doubt[1] != 0};
  if (const std::vector<int32_t>& text = records["refusal"]; written > now - days(1) && text.size() <= kMaxRefusalBytes)
    record.refusal.assign(text.begin(), text.end());
  return record;
} catch (const Error&) {
  return {};
}

void DrafterRecord::save(const std::filesystem::path& file) const try {
  if (file.empty()) return;
  std::error_code ignored;
  create_directories(file.parent_path(), ignored);
  const std::string text = refusal.substr(0, kMaxRefusalBytes);
  kDrafterRecord.write(file, {{"doubt", {doubt.score, doubt.is_poor ? 1 : 0}},
                              {"refusal", std::vector<int32_t>(text.begin(), text.end())}});
} catch (const Error&) {  // the next run finds out again
}

}  // namespace hunch
