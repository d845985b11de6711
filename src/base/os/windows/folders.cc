// The part of base/os/files.h that is about names and who may use them.

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/os/attributes.h"
#include "base/os/files.h"
#include "base/os/windows/win32.h"

// These need windows.h first.
#include <aclapi.h>
#include <sddl.h>
#include <winioctl.h>

namespace hunch::os {
namespace {

// `kind` is TokenUser or TokenOwner, whose answers both start with a pointer to the SID.
std::vector<std::byte> token_sid(TOKEN_INFORMATION_CLASS kind) {
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
  const Handle owner(token);
  std::vector<std::byte> answer(sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE);
  DWORD size = 0;
  if (!GetTokenInformation(token, kind, answer.data(), answer.size(), &size))
    fail(ErrorKind::io, "cannot tell which user runs this program");
  const auto* sid = *reinterpret_cast<std::byte**>(answer.data());
  return {sid, sid + GetLengthSid(const_cast<std::byte*>(sid))};
}

// What an administrator makes belongs to their group, which is then the token's owner.
bool is_ours(const std::wstring& name) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR security = nullptr;
  if (GetNamedSecurityInfoW(name.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, nullptr, nullptr, nullptr,
                            &security) != ERROR_SUCCESS)
    return false;
  const std::unique_ptr<void, decltype(&LocalFree)> held(security, LocalFree);
  return owner != nullptr &&
         (EqualSid(owner, token_sid(TokenUser).data()) || EqualSid(owner, token_sid(TokenOwner).data()));
}

bool close_to_others(const std::wstring& name) {
  return is_ours(name) && SetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, owner_only()->lpSecurityDescriptor);
}

// Replaces even an open file in one step, but only on NTFS.
bool rename_as_posix(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);  // MinGW's headers lack these
  constexpr DWORD kReplaceAsPosix = 3;
  const Handle file = open_handle(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) return false;
  const std::wstring name = long_path(to);
  std::wstring full(GetFullPathNameW(name.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(GetFullPathNameW(name.c_str(), full.size(), full.data(), nullptr));
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + full.size() * sizeof(wchar_t));
  std::memcpy(request.data(), &kReplaceAsPosix, sizeof kReplaceAsPosix);
  reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength = full.size() * sizeof(wchar_t);
  std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileName), full.data(), full.size() * sizeof(wchar_t));
  return SetFileInformationByHandle(file.get(), kRenameInfoEx, request.data(), request.size()) != FALSE;
}

bool move_over(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::wstring source = long_path(from), target = long_path(to);
  return succeeded(MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING));
}

// Elsewhere an open file cannot be replaced, but it can be renamed.
bool move_aside_for(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::optional<FileState> old = state_of(to);
  const std::filesystem::path aside = to.parent_path() / fmt::format(".hunch-{:08x}.old", std::random_device()());
  if (!old || old->kind != FileState::Kind::regular || !move_over(to, aside)) return false;
  if (!move_over(from, to)) {
    move_over(aside, to);
    return false;
  }
  delete_file(aside);
  return true;
}

bool opens_folder(const std::filesystem::path& folder, DWORD rights) {
  return open_handle(folder, rights, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS) != nullptr;
}

// As FAT and exFAT, where no folder can be more private than another.
bool lacks_access_lists(const std::filesystem::path& folder) {
  const Handle file = open_handle(folder, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  DWORD features = 0;
  return file && GetVolumeInformationByHandleW(file.get(), nullptr, 0, nullptr, nullptr, &features, nullptr, 0) &&
         (features & FILE_PERSISTENT_ACLS) == 0;
}

}  // namespace

SECURITY_ATTRIBUTES* owner_only() {
  static SECURITY_ATTRIBUTES attributes = [] {
    wchar_t* user = nullptr;
    SECURITY_ATTRIBUTES made{.nLength = sizeof made};
    const bool is_named = ConvertSidToStringSidW(token_sid(TokenUser).data(), &user) != FALSE;
    const std::unique_ptr<void, decltype(&LocalFree)> held(user, LocalFree);
    // Nothing is inherited from above, and all rights pass on to what a folder holds.
    if (!is_named || !ConvertStringSecurityDescriptorToSecurityDescriptorW(
                         (L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;" + std::wstring(user) + L")").c_str(), SDDL_REVISION_1,
                         &made.lpSecurityDescriptor, nullptr))
      fail(ErrorKind::io, "cannot make files for their owner alone");
    return made;
  }();
  return &attributes;
}

std::filesystem::path read_link(const std::filesystem::path& link) {
  struct Link {  // REPARSE_DATA_BUFFER, which only the headers for drivers have
    DWORD tag;
    WORD size, reserved, target_offset, target_size, shown_offset, shown_size;
    DWORD flags;
    wchar_t names[MAXIMUM_REPARSE_DATA_BUFFER_SIZE / sizeof(wchar_t)];
  };
  const Handle file = open_handle(link, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS);
  Link found{};
  DWORD size = 0;
  if (!file ||
      !DeviceIoControl(file.get(), FSCTL_GET_REPARSE_POINT, nullptr, 0, &found, sizeof found, &size, nullptr) ||
      found.tag != IO_REPARSE_TAG_SYMLINK || found.target_offset + found.target_size > sizeof found.names)
    return {};
  const std::wstring target(found.names + found.target_offset / sizeof(wchar_t), found.target_size / sizeof(wchar_t));
  if (target.starts_with(LR"(\??\UNC\)")) return L'\\' + target.substr(7);
  return target.starts_with(LR"(\??\)") ? target.substr(4) : target;
}

// A virus scanner may hold a new file for a moment.
bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr int kTries = 20;
  for (int tries = 1;; ++tries, Sleep(50)) {
    if (rename_as_posix(from, to) || move_over(from, to)) return true;
    const int cause = errno;
    const bool is_in_use = cause == EACCES || cause == EBUSY;
    if (cause == EACCES && move_aside_for(from, to)) return true;
    errno = cause;
    if (!is_in_use || tries == kTries) return false;
  }
}

bool delete_file(const std::filesystem::path& path) {
  const std::wstring name = long_path(path);
  if (succeeded(DeleteFileW(name.c_str()))) return true;
  const DWORD attributes = GetFileAttributesW(name.c_str());
  if ((attributes & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY)) != FILE_ATTRIBUTE_READONLY) return false;
  SetFileAttributesW(name.c_str(), FILE_ATTRIBUTE_NORMAL);  // on POSIX, that a file is read-only does not protect it
  if (succeeded(DeleteFileW(name.c_str()))) return true;
  SetFileAttributesW(name.c_str(), attributes);
  return false;
}

bool can_write_in(const std::filesystem::path& folder) { return opens_folder(folder, FILE_ADD_FILE); }

bool can_list_and_write_in(const std::filesystem::path& folder) {
  return opens_folder(folder, FILE_LIST_DIRECTORY | FILE_ADD_FILE);
}

void make_private_folder(const std::filesystem::path& folder) {
  CreateDirectoryW(long_path(folder).c_str(), owner_only());
}

bool claim_folder(const std::filesystem::path& folder) {
  const std::wstring name = long_path(folder);
  const DWORD kind = GetFileAttributesW(name.c_str()) & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT);
  return kind == FILE_ATTRIBUTE_DIRECTORY && (close_to_others(name) || lacks_access_lists(folder));
}

void restrict_to_owner(const std::filesystem::path& path) { close_to_others(long_path(path)); }

std::string permissions_of(const std::filesystem::path& path) {
  const std::wstring name = long_path(path);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::string security(size, '\0');
  return GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, security.data(), size, &size) ? security : "";
}

void set_permissions(const std::filesystem::path& path, const std::string& permissions) {
  if (!permissions.empty())
    SetFileSecurityW(long_path(path).c_str(), DACL_SECURITY_INFORMATION, const_cast<char*>(permissions.data()));
}

}  // namespace hunch::os
