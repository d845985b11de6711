#include "base/record_file.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace hunch {

Records RecordFormat::read(const std::filesystem::path& path) const {
  const std::string bytes = read_file(path, kMaxBytes);
  if (!bytes.starts_with(fmt::format("hunch {} ", kind)))
    fail(ErrorKind::bad_file, "{} is not a hunch {} file", path.string(), kind);
  const std::string header = fmt::format("hunch {} {}\n", kind, version);
  if (!bytes.starts_with(header)) {
    fail(ErrorKind::unsupported, "{} has another version of the {} format; this hunch reads version {}", path.string(),
         kind, version);
  }

  std::string_view rest = std::string_view(bytes).substr(header.size());
  const std::string name = path.string();
  Records records;
  while (rest.size() > sizeof(uint64_t)) {
    std::vector<int32_t>& words = records[std::string(take_bytes(rest, take_number<uint32_t>(rest, name), name))];
    const std::string_view stored = take_bytes(rest, take_number<uint32_t>(rest, name) * sizeof(int32_t), name);
    words.resize(stored.size() / sizeof(int32_t));
    stored.copy(reinterpret_cast<char*>(words.data()), stored.size());
  }
  if (take_number<uint64_t>(rest, name) !=
      hash_bytes(std::string_view(bytes).substr(0, bytes.size() - sizeof(uint64_t)))) {
    fail(ErrorKind::bad_file, "{} is damaged: its checksum is wrong", path.string());
  }
  return records;
}

void RecordFormat::write(const std::filesystem::path& path, const Records& records) const {
  std::string bytes = fmt::format("hunch {} {}\n", kind, version);
  for (const auto& [name, words] : records) {
    put(bytes, static_cast<uint32_t>(name.size()));
    bytes += name;
    put(bytes, static_cast<uint32_t>(words.size()));
    for (const int32_t word : words) put(bytes, word);
  }
  put(bytes, hash_bytes(bytes));
  OutputFile file(path, readers);
  file.write(bytes);
  file.commit();
}

}  // namespace hunch
