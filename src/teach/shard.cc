#include "teach/shard.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <fstream>

#include "base/error.h"
#include "base/json_reader.h"
#include "base/os/files.h"

namespace hunch::teach {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kCorpusVersion = 1;
constexpr size_t kMaxSettingsBytes = 1 << 20;

// In ASCII, since some readers end a line at U+2028.
std::string line_of(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n"; }

bool has_number(const Json& json, const char* key, uint64_t below) {
  return json.contains(key) && json[key].is_number_unsigned() && json[key].get<uint64_t>() < below;
}

bool is_present(const fs::path& path) { return FileState::of(path).has_value(); }

bool is_job_file(const fs::path& path) {
  return path.filename().string().starts_with(".shard-") && path.extension() == ".job";
}

fs::path hidden_beside(const fs::path& corpus_file, std::string_view extension) {
  return corpus_file.parent_path() / fmt::format(".{}{}", corpus_file.stem().string(), extension);
}

// Invalid if another process holds it. The system lets go of a lock when its process ends in any way.
Descriptor take_lock(const fs::path& path, os::Lock kind) {
  Descriptor fd = os::open_file(path, os::Access::lock_file, Readers::owner);
  if (fd.get() < 0) fail_from_errno("create", path);
  if (os::lock(fd.get(), kind)) return fd;
  if (errno != EWOULDBLOCK) fail_from_errno("lock", path);
  return Descriptor();
}

void expect_same_job(const fs::path& file, const JobSettings& settings) {
  const Json stored = parse_json_or_null<Json>(read_file(file, kMaxSettingsBytes));
  for (const auto& [name, value] : settings) {
    if (!stored.contains(name) || !stored[name].is_string())
      fail(ErrorKind::bad_file, "{} is damaged, or from another version of hunch", file.string());
    if (const auto before = stored[name].get<std::string>(); before != value) {
      fail(ErrorKind::invalid_argument,
           "{} holds a job that differs in {}: {} there, {} here; repeat its command, or use another folder",
           file.parent_path().string(), name, before, value);
    }
  }
}

// Each shard has its own copy of the settings, so that folders from several machines can be copied into one.
void expect_one_job(const fs::path& folder, const JobSettings& settings) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename().string();
    if (is_job_file(path)) expect_same_job(path, settings);
    if (name.ends_with(".jsonl") && !name.starts_with('.') && !is_present(hidden_beside(path, ".job"))) {
      fail(ErrorKind::invalid_argument, "{} is not part of a job, since there is no {} beside it; use another folder",
           path.string(), hidden_beside(path, ".job").filename().string());
    }
  }
  if (error) fail(ErrorKind::io, "cannot list {}: {}", folder.string(), error.message());
}

// The folder may hold other things of the user's, which stay as they are.
void restrict_shards(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    const std::string name = path.filename().string();
    if (name.starts_with("shard-") || name.starts_with(".shard-") || name == ".lock") restrict_to_owner(path);
  }
}

}  // namespace

std::string recorded_setting(const fs::path& folder, const std::string& name) {
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder, absent)) {
    if (!is_job_file(path)) continue;
    const Json stored = parse_json_or_null<Json>(read_file(path, kMaxSettingsBytes));
    if (stored.contains(name) && stored[name].is_string()) return stored[name];
  }
  return "";
}

void Shard::Log::append(std::string_view line) {
  if (fd.get() < 0) fd = os::open_file(path, os::Access::write, Readers::owner);
  if (fd.get() < 0) fail_from_errno("create", path);
  write_all(fd.get(), path, line, size);
  size += line.size();
}

void Shard::Log::sync() const {
  if (fd.get() >= 0 && !os::sync(fd.get())) fail_from_errno("write", path);
}

Shard::Shard(const fs::path& folder, int shard, int shards, JobSettings settings)
    : corpus_{folder / fmt::format("shard-{:05}-of-{:05}.jsonl", shard, shards)},
      left_out_{hidden_beside(corpus_.path, ".dropped")} {
  settings["the corpus version"] = std::to_string(kCorpusVersion);
  settings["the number of shards"] = std::to_string(shards);
  std::error_code error;
  if (fs::create_directories(folder, error)) restrict_to_owner(folder);
  if (error) fail(ErrorKind::io, "cannot create the folder {}: {}", folder.string(), error.message());
  {
    const Descriptor folder_lock = take_lock(folder / ".lock", os::Lock::wait);  // against two jobs that begin at once
    expect_one_job(folder, settings);
    restrict_shards(folder);
    lock_ = take_lock(hidden_beside(corpus_.path, ".lock"), os::Lock::now);
    if (lock_.get() < 0) fail(ErrorKind::io, "another process is writing {}", corpus_.path.string());
    OutputFile file(hidden_beside(corpus_.path, ".job"), OutputFile::Readers::owner);
    file.write(line_of(settings));
    file.commit();
  }
  recover(corpus_);
  recover(left_out_);
}

void Shard::recover(Log& log) {
  if (!is_present(log.path)) return;
  const uint64_t file_size = InputFile(log.path).size();
  std::ifstream file(log.path, std::ios::binary);
  std::string line;
  for (int64_t number = 1; std::getline(file, line) && !file.eof(); ++number) {
    const Json json = parse_json_or_null<Json>(line);
    const bool has_ids = json.contains("ids") && json["ids"].is_array() && !json["ids"].empty();
    if (!has_number(json, "index", TeachOptions::kMaxCount) || !has_number(json, "looped_tokens", INT32_MAX) ||
        has_ids != (&log == &corpus_) || has(json["index"].get<int64_t>())) {
      fail(ErrorKind::bad_file, "{}, line {}: the line is damaged or doubled; delete it, and its prompt is asked again",
           log.path.string(), number);
    }
    const auto index = json["index"].get<int64_t>();
    count(index, has_ids ? static_cast<int64_t>(json["ids"].size()) : 0, json["looped_tokens"].get<int64_t>());
    if (has_ids) places_.push_back({index, log.size, line.size() + 1});
    log.size += line.size() + 1;
  }
  if (!file.eof() || file.bad()) fail_from_errno("read", log.path);
  file.close();
  if (log.size == 0) {
    if (!os::delete_file(log.path)) fail_from_errno("mend", log.path);
  } else if (log.size < file_size) {
    const Descriptor fd = os::open_file(log.path, os::Access::write, Readers::owner);
    if (fd.get() < 0 || !os::resize(fd.get(), log.size)) fail_from_errno("mend", log.path);
  }
}

void Shard::count(int64_t index, int64_t kept_tokens, int64_t looped_tokens) {
  if (index >= is_done_.size()) is_done_.resize(index + 1);
  is_done_[index] = true;
  if (kept_tokens > 0) {
    ++(looped_tokens > 0 ? tally_.cut : tally_.whole);
  } else {
    ++(looped_tokens > 0 ? tally_.dropped : tally_.skipped);
  }
  tally_.kept_tokens += kept_tokens;
  tally_.looped_tokens += looped_tokens;
}

void Shard::add(const Outcome& outcome) {
  assert(!has(outcome.index));
  if (outcome.ids.empty()) {
    left_out_.append(line_of({{"index", outcome.index}, {"looped_tokens", outcome.looped_tokens}}));
  } else {
    Json messages = Json::array();
    for (const auto& [role, content] : outcome.messages) messages.push_back({{"role", role}, {"content", content}});
    const std::string line = line_of({{"version", kCorpusVersion},
                                      {"index", outcome.index},
                                      {"category", outcome.category},
                                      {"messages", std::move(messages)},
                                      {"finish_reason", outcome.finish_reason},
                                      {"looped_tokens", outcome.looped_tokens},
                                      {"prompt_ids", outcome.prompt_ids},
                                      {"ids", outcome.ids}});
    corpus_.append(line);
    places_.push_back({outcome.index, corpus_.size - line.size(), line.size()});
  }
  count(outcome.index, static_cast<int64_t>(outcome.ids.size()), outcome.looped_tokens);
}

void Shard::save() {
  left_out_.sync();
  corpus_.sync();
  if (!std::ranges::is_sorted(places_, {}, &Place::index)) sort();
}

void Shard::sort() {
  std::vector<Place> sorted = places_;
  std::ranges::sort(sorted, {}, &Place::index);
  const InputFile input(corpus_.path);
  OutputFile output(corpus_.path, OutputFile::Readers::owner);
  std::vector<std::byte> line;
  for (Place& place : sorted) {
    line.resize(place.size);
    input.read(place.offset, line);
    place.offset = output.size();
    output.write(line);
  }
  output.commit();
  places_ = std::move(sorted);
  corpus_.fd = Descriptor();  // of the file that was replaced
}

}  // namespace hunch::teach
