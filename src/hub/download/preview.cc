#include "hub/download/preview.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "hub/convert/convert.h"
#include "hub/convert/planned_file.h"

namespace hunch::hub {
namespace {

constexpr uint64_t kFirstFetchBytes = 64 << 10;  // most safetensors headers
constexpr uint64_t kMostReadAhead = 4 << 20;
constexpr uint64_t kMaxPreviewBytes = 512 << 20;  // twice the largest header that may be read
constexpr int kMaxValueRequests = 1024;

// Not an Error, so that nothing takes it for a refusal.
struct Undecided : std::exception {};

// Opening a model reads a few numbers from each layer, such as scales, and each would cost a request. They seldom
// decide, so they are made up, and fetched only to confirm a refusal.
struct Fetching {
  const RemoteWeights& weights;
  bool fetches_values = false;
  bool has_made_up_values = false;
  int value_requests = 0;
  uint64_t bytes = 0;
};

class RemoteInput final : public InputFile {
 public:
  RemoteInput(Fetching& fetching, const RemoteFile& file)
      : InputFile(file.name, Unopened()), fetching_(fetching), file_(file) {}

  uint64_t size() const override { return file_.size; }
  bool has_changed() const override { return false; }

  void read(uint64_t offset, std::span<std::byte> out) const override {
    if (offset > size() || out.size() > size() - offset) fail(ErrorKind::bad_file, "{} is truncated", file_.name);
    const uint64_t end = offset + out.size(), held = start_.size();
    if (offset <= held) {  // a header is read from the front, without gaps
      const uint64_t ahead = std::clamp(held, kFirstFetchBytes, kMostReadAhead);
      if (end > held) start_ += fetch(held, std::clamp(held + ahead, end, size()));
      std::memcpy(out.data(), start_.data() + offset, out.size());
    } else if (fetching_.fetches_values) {
      if (++fetching_.value_requests > kMaxValueRequests) throw Undecided();
      std::memcpy(out.data(), fetch(offset, end).data(), out.size());
    } else {
      fetching_.has_made_up_values = true;
      const auto one = std::bit_cast<std::array<std::byte, sizeof(float)>>(1.0f);
      for (size_t i = 0; i < out.size(); ++i) out[i] = one[i % one.size()];
    }
  }

 private:
  std::string fetch(uint64_t first, uint64_t end) const {
    fetching_.bytes += end - first;
    if (fetching_.bytes > kMaxPreviewBytes) throw Undecided();
    const RemoteWeights& weights = fetching_.weights;
    std::string bytes = weights.http.get_range(download_path(weights.repository, weights.commit, file_), first, end);
    if (bytes.size() != end - first) throw Undecided();
    return bytes;
  }

  Fetching& fetching_;
  const RemoteFile& file_;
  mutable std::string start_;  // of the file, as far as it has been fetched
};

using Inputs = std::vector<std::shared_ptr<const InputFile>>;

void with_remote_inputs(const RemoteWeights& weights, const std::function<void(const Inputs&, uint64_t)>& inspect) {
  Fetching fetching{weights};
  Inputs inputs;
  uint64_t total = 0;
  for (const RemoteFile& file : weights.files) {
    inputs.push_back(std::make_shared<const RemoteInput>(fetching, file));
    total += file.size;
  }
  while (true) {
    try {
      return inspect(inputs, total);
    } catch (const Undecided&) {
      return;
    } catch (const Error& error) {
      const bool may_be_values = error.kind() == ErrorKind::bad_file || error.kind() == ErrorKind::invalid_argument;
      if (may_be_values && fetching.has_made_up_values && !std::exchange(fetching.fetches_values, true)) continue;
      if (error.kind() == ErrorKind::network) throw;
      fail(error.kind(), "{} was not downloaded: {}", weights.repository, error.what());
    }
  }
}

}  // namespace

void preview_gguf(const RemoteWeights& weights, const Judge& judge) {
  with_remote_inputs(weights, [&](const Inputs& parts, uint64_t bytes) {
    const gguf::Reader file(parts[0]->path(), [&](const std::filesystem::path& name) {
      const auto part = std::ranges::find(parts, name, [](const auto& input) { return input->path(); });
      if (part == parts.end()) fail(ErrorKind::not_found, "it has no {}", name.string());
      return *part;
    });
    judge({file, bytes, 0});
  });
}

void preview_safetensors(const RemoteWeights& weights, const std::filesystem::path& folder, const Judge& judge) {
  with_remote_inputs(weights, [&](const Inputs& shards, uint64_t bytes) {
    std::shared_ptr<const InputFile> converted =
        planned_file(plan_safetensors(folder, weights.repository, {}, shards), "its converted copy");
    const gguf::Reader file(converted->path(), [&](const std::filesystem::path&) { return converted; });
    judge({file, bytes, converted->size()});
  });
}

}  // namespace hunch::hub
