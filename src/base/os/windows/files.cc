// Open files. The C runtime only numbers their handles: its own calls translate line ends and forbid renaming.

#include "base/os/files.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/os/attributes.h"
#include "base/os/windows/win32.h"
#include "base/stopwatch.h"

namespace hunch::os {
namespace {

DWORD at_most_one_call(size_t bytes) { return std::min<size_t>(bytes, 16 << 20); }  // network drives refuse much more

OVERLAPPED place_at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

Descriptor numbered(Handle file) {
  Descriptor fd(file ? _open_osfhandle(reinterpret_cast<intptr_t>(file.get()), _O_NOINHERIT) : -1);
  if (fd.get() >= 0) static_cast<void>(file.release());
  return fd;
}

SECURITY_ATTRIBUTES* security_for(Readers readers) { return readers == Readers::owner ? owner_only() : nullptr; }

bool delete_on_close(HANDLE file, bool deletes) {
  FILE_DISPOSITION_INFO disposition{deletes};
  return succeeded(SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition));
}

// Windows counts in steps of 100 ns from the year 1601.
constexpr int64_t kStepsBefore1970 = 116'444'736'000'000'000;

int64_t unix_nanoseconds(LARGE_INTEGER time) {
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - kStepsBefore1970) * 100);
}

std::optional<FileState> size_and_times(HANDLE file) {
  FILE_BASIC_INFO times{};
  FILE_STANDARD_INFO sizes{};
  if (!succeeded(GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times) &&
                 GetFileInformationByHandleEx(file, FileStandardInfo, &sizes, sizeof sizes)))
    return std::nullopt;
  return FileState{.size = static_cast<uint64_t>(sizes.EndOfFile.QuadPart),
                   .written = unix_nanoseconds(times.LastWriteTime),
                   // FAT has no such time.
                   .changed = unix_nanoseconds(times.ChangeTime.QuadPart != 0 ? times.ChangeTime : times.LastWriteTime),
                   .is_deleted = sizes.DeletePending != FALSE || sizes.NumberOfLinks == 0,
                   .kind = sizes.Directory != FALSE ? FileState::Kind::folder : FileState::Kind::regular};
}

std::optional<FileState> whole_state(HANDLE file) {
  const DWORD type = GetFileType(file);
  if (type == FILE_TYPE_PIPE) return FileState{.kind = FileState::Kind::stream};
  if (type == FILE_TYPE_CHAR) return FileState{.kind = FileState::Kind::other};
  std::optional<FileState> state = size_and_times(file);
  if (BY_HANDLE_FILE_INFORMATION identity{}; state && GetFileInformationByHandle(file, &identity)) {
    state->device = identity.dwVolumeSerialNumber;
    state->inode = uint64_t{identity.nFileIndexHigh} << 32 | identity.nFileIndexLow;
  }
  return state;
}

int64_t write_to(int fd, std::string_view bytes, OVERLAPPED* place) {
  DWORD count = 0;
  if (!succeeded(WriteFile(handle_of(fd), bytes.data(), at_most_one_call(bytes.size()), &count, place))) return -1;
  return count;
}

}  // namespace

Descriptor open_file(const std::filesystem::path& path, Access access, Readers readers) {
  struct Way {
    DWORD rights, creation, flags;
  };
  // Reads through one handle take turns unless it is overlapped. Only backup semantics open a folder.
  constexpr std::array<Way, 6> kWays = {
      {{GENERIC_READ, OPEN_EXISTING, 0},
       {GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS},
       {GENERIC_WRITE | FILE_READ_ATTRIBUTES, OPEN_ALWAYS, 0},
       {GENERIC_READ | FILE_APPEND_DATA, OPEN_ALWAYS, 0},
       {GENERIC_WRITE | FILE_READ_ATTRIBUTES, CREATE_NEW, 0},
       {GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, 0}}};
  const Way way = kWays.at(static_cast<size_t>(access));
  Handle file = open_handle(path, way.rights, way.creation, way.flags, security_for(readers));
  if (!file && errno == EACCES) {
    const std::optional<FileState> state = state_of(path);
    errno = state && state->kind == FileState::Kind::folder ? EISDIR : EACCES;
  }
  return numbered(std::move(file));
}

void close_file(int fd) { _close(fd); }

Descriptor reopen_uncached(const Descriptor& file) {
  return numbered(
      owned(ReOpenFile(handle_of(file.get()), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                       FILE_FLAG_OVERLAPPED | FILE_FLAG_NO_BUFFERING)));
}

// The file has its name all along, and is marked for deletion. A network drive may refuse writes to such a file.
Descriptor open_unnamed(const std::filesystem::path& path, Readers readers) {
  Handle file = open_handle(path, GENERIC_WRITE | DELETE, CREATE_NEW, 0, security_for(readers));
  if (!file) return Descriptor();
  FILE_REMOTE_PROTOCOL_INFO remote{};
  if (!GetFileInformationByHandleEx(file.get(), FileRemoteProtocolInfo, &remote, sizeof remote) &&
      delete_on_close(file.get(), true))
    return numbered(std::move(file));
  file.reset();
  delete_file(path);
  return Descriptor();
}

bool give_name(const Descriptor& unnamed, const std::filesystem::path& /*path*/) {
  return delete_on_close(handle_of(unnamed.get()), false);
}

int64_t read_some(int fd, std::span<std::byte> out) {
  const HANDLE file = handle_of(fd);
  if (is_console(file)) return read_console(file, reinterpret_cast<char*>(out.data()), out.size());
  DWORD count = 0;
  do {  // a writer's empty write is not the end of a pipe
    if (!succeeded(ReadFile(file, out.data(), at_most_one_call(out.size()), &count, nullptr)))
      return errno == EPIPE ? 0 : -1;
  } while (count == 0 && PeekNamedPipe(file, nullptr, 0, nullptr, nullptr, nullptr));  // fails for a Unix pipe in Wine
  return count;
}

int64_t read_at(int fd, uint64_t offset, std::span<std::byte> out) {
  const HANDLE file = handle_of(fd);
  const Handle done(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  if (!succeeded(done != nullptr)) return -1;
  OVERLAPPED place = place_at(offset);
  place.hEvent = done.get();
  DWORD count = 0;
  const bool has_begun =
      ReadFile(file, out.data(), at_most_one_call(out.size()), nullptr, &place) || GetLastError() == ERROR_IO_PENDING;
  if (has_begun && GetOverlappedResult(file, &place, &count, TRUE)) return count;
  return succeeded(GetLastError() == ERROR_HANDLE_EOF) ? 0 : -1;
}

int64_t write_some(int fd, std::string_view bytes) { return write_to(fd, bytes, nullptr); }

int64_t write_at(int fd, uint64_t offset, std::string_view bytes) {
  OVERLAPPED place = place_at(offset);
  return write_to(fd, bytes, &place);
}

// Nothing can wait for an anonymous pipe without reading it.
bool has_input(int fd, int milliseconds) {
  const HANDLE file = handle_of(fd);
  for (const Stopwatch waiting;; Sleep(5)) {
    DWORD bytes = 0;
    if (is_console(file) ? has_typed_keys(file)
                         : !PeekNamedPipe(file, nullptr, 0, nullptr, &bytes, nullptr) || bytes > 0)
      return true;
    if (waiting.milliseconds() >= milliseconds) return false;
  }
}

int64_t position_in(int fd) {
  LARGE_INTEGER position{};
  return succeeded(SetFilePointerEx(handle_of(fd), {}, &position, FILE_CURRENT)) ? position.QuadPart : -1;
}

bool resize(int fd, uint64_t size) {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<int64_t>(size);
  return succeeded(SetFileInformationByHandle(handle_of(fd), FileEndOfFileInfo, &end, sizeof end));
}

bool sync(int fd) { return succeeded(FlushFileBuffers(handle_of(fd))); }

std::optional<FileState> state_of(const std::filesystem::path& path) {
  const Handle file = open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  return file ? whole_state(file.get()) : std::nullopt;
}

std::optional<FileState> state_of(int fd) { return whole_state(handle_of(fd)); }

std::optional<FileState> size_and_times_of(int fd) { return size_and_times(handle_of(fd)); }

std::filesystem::file_time_type time_written(const std::filesystem::path& path) {
  const std::optional<FileState> state = state_of(path);
  if (!state) return std::filesystem::file_time_type::min();
  return std::chrono::file_clock::from_sys(std::chrono::sys_seconds() + std::chrono::nanoseconds(state->written));
}

void set_time_written(const std::filesystem::path& path, std::filesystem::file_time_type time) {
  const std::chrono::nanoseconds since_1970 = std::chrono::file_clock::to_sys(time).time_since_epoch();
  FILE_BASIC_INFO times{};  // a zero changes nothing
  times.LastWriteTime.QuadPart = since_1970.count() / 100 + kStepsBefore1970;
  if (const Handle file = open_handle(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS))
    SetFileInformationByHandle(file.get(), FileBasicInfo, &times, sizeof times);
}

// Locked bytes cannot be read by others, so a writer locks one that no file reaches.
bool lock(int fd, Lock kind) {
  OVERLAPPED place = place_at(kind == Lock::writer ? uint64_t{1} << 62 : 0);
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (kind == Lock::wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  if (LockFileEx(handle_of(fd), flags, 0, 1, 0, &place)) return true;
  if (GetLastError() != ERROR_LOCK_VIOLATION) return succeeded(FALSE);
  errno = EWOULDBLOCK;
  return false;
}

int allow_open_files(int wanted) { return wanted; }  // sockets have no such limit

}  // namespace hunch::os
