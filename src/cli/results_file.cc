#include "cli/results_file.h"

#include <cerrno>
#include <charconv>
#include <fstream>
#include <vector>

#include "base/error.h"
#include "base/network_paths.h"
#include "base/os/attributes.h"
#include "base/os/files.h"

namespace hunch::cli {

ResultsFile::ResultsFile(const std::filesystem::path& path, std::map<int, std::string> hashes) {
  std::error_code error;
  if (exists(path, error) && !is_regular_file(path, error))
    fail(ErrorKind::invalid_argument, "-o takes a regular file, which {} is not", path.string());
  constexpr int kMaxLinks = 40;  // as on Linux
  path_ = path;
  for (int links = 0; links < kMaxLinks; ++links) {  // sorting replaces the file, and not a link to it
    const std::filesystem::path target = os::read_link(path_);
    if (target.empty()) break;
    path_ = is_network_path(target.string()) ? target : path_.parent_path() / target;
  }
  open_locked();
  index(hashes);
  sort();
}

void ResultsFile::open_locked() {
  Descriptor fd = os::open_file(path_, os::Access::append);
  if (fd.get() < 0) fail_from_errno("write", path_);
  if (!os::lock(fd.get(), os::Lock::writer) && errno == EWOULDBLOCK)
    fail(ErrorKind::io, "another process is writing {}", path_.string());
  fd_ = std::move(fd);
}

void ResultsFile::index(std::map<int, std::string>& hashes) {
  constexpr std::string_view kStart = "{\"line\":", kHashKey = ",\"request_hash\":\"";
  std::ifstream in(path_, std::ios::binary);
  if (!in) fail_from_errno("read", path_);
  for (int count = 1; in.peek() != EOF; ++count) {
    const auto refuse = [&](std::string_view cause) {
      fail(ErrorKind::invalid_argument, "{}, line {}: {}; delete the file, or name another with -o", path_.string(),
           count, cause);
    };
    std::string text(kStart.size(), '\0');  // first alone, since a foreign file may have no line ends
    text.resize(in.read(text.data(), std::ssize(text)).gcount());
    if (!kStart.starts_with(text)) refuse("this is not a result of hunch run");
    const uint64_t offset = size_;
    size_ += text.size();
    if (!std::getline(in, text) || in.eof()) {  // cut short
      const bool is_own = text.find(kHashKey) != std::string::npos || text.find("\"error\":{") != std::string::npos;
      if (text.ends_with('}') && !is_own) refuse("this is not a result of hunch run");
      size_ = file_size(path_);
      break;
    }
    size_ += text.size() + 1;
    int line = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), line);
    if (error != std::errc()) refuse("this is not a result of hunch run");
    const std::string_view rest = std::string_view(text).substr(end - text.data());
    if (!rest.starts_with(kHashKey)) {
      if (rest.find("\"error\":{") == std::string_view::npos) refuse("this is not a result of hunch run");
      continue;
    }
    if (!rest.substr(kHashKey.size()).starts_with(hashes[line] + '"'))
      refuse("this answers another prompt, or came from another model or other flags");
    places_[line] = {offset, size_ - offset};
  }
  if (in.bad()) fail_from_errno("read", path_);
}

void ResultsFile::append(int line, std::string_view text) {
  places_[line] = {size_, text.size()};
  size_ += text.size();
  write_all(fd_.get(), path_, text);
}

void ResultsFile::sort() {
  std::map<int, Place> sorted;
  uint64_t size = 0;
  bool is_sorted = true;
  for (const auto& [line, place] : places_) {
    sorted[line] = {size, place.size};
    is_sorted &= place.offset == size;
    size += place.size;
  }
  if (is_sorted && size == size_) return;

  const InputFile in(path_);
  const std::string permissions = os::permissions_of(path_);
  OutputFile out(path_, OutputFile::Readers::owner);
  for (const auto& [line, place] : places_) {
    std::vector<std::byte> bytes(place.size);
    in.read(place.offset, bytes);
    out.write(bytes);
  }
  out.commit();
  os::set_permissions(path_, permissions);
  open_locked();
  places_ = std::move(sorted);
  size_ = size;
}

}  // namespace hunch::cli
