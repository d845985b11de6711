#include "engine/cache_folder.h"

#include <algorithm>
#include <cerrno>

#include "base/bytes.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/network_paths.h"
#include "base/os/attributes.h"
#include "base/os/files.h"

namespace hunch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCacheHeader = "hunch cache 1\n";
constexpr size_t kBusyBytes = 64 << 20;
constexpr size_t kBusyOrders = 4096;
// Other processes may write here too, so the folder's size is measured again this often.
constexpr auto kRecountAfter = std::chrono::seconds(1);

// A file that is moved or renamed counts as damaged.
uint64_t checksum_of(std::string_view contents, const fs::path& file) {
  return hash_bytes(contents, hash_bytes((file.parent_path().filename() / file.filename()).generic_string()));
}

// The root may be a folder that the user has other things in.
bool is_tenant_folder(const fs::path& folder) {
  const std::string name = folder.filename().string();
  return name == "hunch-no-key" || name.starts_with("hunch-key-");
}

bool is_cache_file(const fs::path& file) {
  const fs::path kind = file.extension();
  return kind == ".page" || kind == ".state" || kind == ".tables" || file.filename().string().starts_with(".hunch-");
}

}  // namespace

CacheFolder::CacheFolder(Path root, uint64_t max_bytes, std::function<void(std::string_view)> log)
    : root_(std::move(root)), max_bytes_(max_bytes), log_(std::move(log)) {
  refuse_network_path(root_.string());
  std::error_code error;
  fs::create_directories(root_, error);
  if (error && error != std::errc::no_space_on_device)
    fail(ErrorKind::io, "cannot create the cache folder {}: {}", root_.string(), error.message());
  if (!error && !os::can_list_and_write_in(root_)) fail_from_errno("use the cache folder", root_);
  const fs::directory_iterator entries(root_, error);
  if (std::all_of(begin(entries), end(entries), [](const auto& entry) { return is_tenant_folder(entry); }))
    fs::permissions(root_, fs::perms::owner_all, error);
  writer_ = std::thread([this] { work(); });
}

CacheFolder::~CacheFolder() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

std::optional<fs::path> CacheFolder::folder_of(std::string_view tenant) const {
  const Path folder =
      root_ / (tenant.empty() ? "hunch-no-key"
                              : fmt::format("hunch-key-{:016x}{:016x}", hash_bytes(tenant), hash_bytes(tenant, 1)));
  os::make_private_folder(root_);  // in case it was deleted, or the disk was full before
  os::make_private_folder(folder);
  return os::claim_folder(folder) ? std::optional(folder) : std::nullopt;
}

std::optional<std::string> CacheFolder::read(const Path& file) const {
  try {
    const InputFile input(file);
    std::string header(kCacheHeader.size() + sizeof(uint64_t), '\0');
    input.read_unchecked(0, std::as_writable_bytes(std::span(header)));
    if (header.starts_with(kCacheHeader) && input.size() <= max_bytes_) {
      std::string contents(input.size() - header.size(), '\0');
      input.read_unchecked(header.size(), std::as_writable_bytes(std::span(contents)));
      std::string_view stated = std::string_view(header).substr(kCacheHeader.size());
      if (take_number<uint64_t>(stated) == checksum_of(contents, file)) return contents;
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_file) return std::nullopt;
  }
  os::delete_file(file);
  return std::nullopt;
}

bool CacheFolder::has(const Path& file) const {
  const std::lock_guard lock(mutex_);
  return queued_files_.contains(file) || FileState::of(file);
}

void CacheFolder::write(Path file, std::string contents, int rank) { add(std::move(file), std::move(contents), rank); }
void CacheFolder::touch(Path file, int rank) { add(std::move(file), std::nullopt, rank); }

void CacheFolder::add(Path file, std::optional<std::string> contents, int rank) {
  {
    const std::lock_guard lock(mutex_);
    if (contents) {
      queued_files_.insert(file);
      waiting_bytes_ += contents->size();
    }
    tasks_.push_back(
        {std::move(file), std::move(contents), fs::file_time_type::clock::now() - std::chrono::milliseconds(rank)});
  }
  changed_.notify_all();
}

bool CacheFolder::is_busy() const {
  const std::lock_guard lock(mutex_);
  return waiting_bytes_ >= kBusyBytes || tasks_.size() >= kBusyOrders;
}

void CacheFolder::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return tasks_.empty(); });
}

void CacheFolder::work() {
  try {
    make_room(0);                    // the limit may be lower than it was
  } catch (const std::exception&) {  // the first write will report the trouble
  }
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stops_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const Task& task = tasks_.front();
    lock.unlock();
    try {
      run_task(task);
    } catch (const std::exception& error) {
      if (!std::exchange(is_failing_, true) && log_)
        log_(fmt::format("Going on without saving the cache: {}", error.what()));
    }
    lock.lock();
    if (task.contents) {
      queued_files_.erase(queued_files_.find(task.file));
      waiting_bytes_ -= task.contents->size();
    }
    tasks_.pop_front();
    changed_.notify_all();
  }
}

void CacheFolder::run_task(const Task& task) {
  if (task.contents) {
    std::string header(kCacheHeader);
    put(header, checksum_of(*task.contents, task.file));
    const uint64_t bytes = header.size() + task.contents->size();
    if (bytes > max_bytes_) return;
    make_room(bytes);
    OutputFile output(task.file, OutputFile::Readers::owner);
    output.write(header);
    output.write(*task.contents);
    output.commit();
    total_bytes_ += bytes;
    if (task.file.extension() != ".tables") is_failing_ = false;
  }
  os::set_time_written(task.file, task.used);
}

std::vector<CacheFolder::Stored> CacheFolder::list() const {
  std::vector<Stored> files;
  std::error_code gone;
  for (const auto& folder : fs::directory_iterator(root_, gone)) {
    if (!is_tenant_folder(folder) || folder.is_symlink(gone)) continue;
    for (const auto& entry : fs::directory_iterator(folder, gone)) {
      const uint64_t bytes = entry.file_size(gone);
      if (!gone && is_cache_file(entry)) files.push_back({os::time_written(entry), entry.path(), bytes});
    }
  }
  return files;
}

void CacheFolder::make_room(uint64_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (counted_at_ && now - *counted_at_ < kRecountAfter && total_bytes_ + bytes <= max_bytes_) return;
  counted_at_ = now;
  std::vector<Stored> files = list();
  total_bytes_ = 0;
  for (const Stored& stored : files) total_bytes_ += stored.bytes;
  if (total_bytes_ + bytes <= max_bytes_) return;
  std::ranges::sort(files, {}, &Stored::used);
  // Frees a little more than is needed, so that not every write has to list the folder.
  for (const Stored& stored : files) {
    if (total_bytes_ + bytes <= max_bytes_ - max_bytes_ / 32) return;
    os::delete_file(stored.file);
    total_bytes_ -= stored.bytes;
  }
}

}  // namespace hunch
