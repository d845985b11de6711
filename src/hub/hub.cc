#include "hunch/hub.h"

#include <new>

#include "base/error.h"
#include "hub/convert/convert.h"
#include "hub/converted_cache.h"
#include "hub/download/repository.h"
#include "hub/files.h"
#include "hub/model_folder.h"
#include "hub/model_name.h"

namespace hunch {
namespace {

using hub::LocalModel;

LocalModel open_path(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors" && !hub::is_folder(path)) {
    fail(ErrorKind::invalid_argument, "{} holds only weights; name its folder instead", path.string());
  }
  if (!hub::is_folder(path)) return {LocalModel::Format::gguf, path, path.filename(), path};
  if (!hub::is_file(path / hub::kConfigFile)) {
    fail(ErrorKind::not_found, "{} has no {}; name a safetensors folder or a GGUF file", path.string(),
         hub::kConfigFile);
  }
  const std::filesystem::path origin = std::filesystem::canonical(path);
  return {LocalModel::Format::safetensors, path, origin.filename(), origin};
}

LocalModel locate(std::string_view name, const HubOptions& options, const Reporter& reporter) {
  const auto parsed = hub::parse_model_name(name);
  if (const auto* path = std::get_if<std::filesystem::path>(&parsed)) return open_path(*path);
  return hub::fetch_model(std::get<hub::RepositoryName>(parsed), hub::Need::whole_model, options, reporter);
}

// Turns the standard library's exceptions into the one that the API promises.
template <class Work>
auto with_own_errors(std::string_view name, Work work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {}: {}", error.path1().string(), error.code().message());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::io, "out of memory while preparing {}", name);
  }
}

}  // namespace

std::filesystem::path resolve_model(std::string_view name, const HubOptions& options, const Reporter& reporter) {
  return with_own_errors(name, [&] {
    const LocalModel model = locate(name, options, reporter);
    if (model.format == LocalModel::Format::gguf) return model.path;
    return hub::cached_conversion(model, options.cache, reporter);
  });
}

std::filesystem::path resolve_tokenizer(std::string_view name, const HubOptions& options, const Reporter& reporter) {
  return with_own_errors(name, [&] {
    const auto parsed = hub::parse_model_name(name);
    if (const auto* path = std::get_if<std::filesystem::path>(&parsed)) return *path;
    return hub::fetch_model(std::get<hub::RepositoryName>(parsed), hub::Need::tokenizer, options, reporter).path;
  });
}

void convert_model(std::string_view name, const std::filesystem::path& output, WeightType type,
                   const HubOptions& options, const Reporter& reporter) {
  if (output.empty()) fail(ErrorKind::invalid_argument, "the name of the output file is empty");
  with_own_errors(name, [&] {
    const OutputFile trial(output);  // a wrong output path should not cost a download
    const LocalModel model = locate(name, options, reporter);
    const bool is_gguf = model.format == LocalModel::Format::gguf;
    hub::write_plan(is_gguf ? hub::plan_gguf(model.path) : hub::plan_safetensors(model.path, model.name), output, type,
                    model.name, reporter);
  });
}

}  // namespace hunch
