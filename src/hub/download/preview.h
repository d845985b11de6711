#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "gguf/reader.h"
#include "hub/download/listing.h"

// Judging a model by its headers, which are fetched by range requests, before any of its weights are downloaded.
namespace hunch::hub {

struct Preview {
  // The GGUF file that would be downloaded, or that conversion would write. Only its small tensors may be read, and
  // nothing of it may outlive the judge's call.
  const gguf::Reader& file;
  uint64_t download_bytes;
  uint64_t converted_bytes;  // 0 for a GGUF file
};

// Throws to refuse the download. If it throws, it may be called once more.
using Judge = std::function<void(const Preview& preview)>;

struct RemoteWeights {
  HttpClient& http;
  const std::string& repository;
  const std::string& commit;
  std::span<const RemoteFile> files;  // the parts of a GGUF file, or the shards of a checkpoint
};

// Both throw for a file that cannot be read or converted, and what `judge` throws. If the hub does not give the
// headers, they decide nothing, and the download says why. `folder` has the checkpoint's other files.
void preview_gguf(const RemoteWeights& weights, const Judge& judge);
void preview_safetensors(const RemoteWeights& weights, const std::filesystem::path& folder, const Judge& judge);

}  // namespace hunch::hub
