#include "hub/encoder_search.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "gguf/ollama/image_encoder.h"
#include "hub/convert/image_encoder.h"
#include "hub/converted_cache.h"
#include "hub/download/encoder_names.h"
#include "hub/download/repository_cache.h"
#include "hub/download/verify.h"
#include "hub/files.h"
#include "hub/library/ollama.h"
#include "hub/model_folder.h"
#include "hub/origin.h"

namespace hunch::hub {
namespace {

constexpr const char* kNoEncoder = "it has no image encoder";

struct EncoderFit {
  std::string_view architecture;
  std::string_view projector_type;
};

constexpr auto kEncoderFits = std::to_array<EncoderFit>({{"llama", "idefics3"},
                                                         {"gemma3", "gemma3"},
                                                         {"gemma4", "gemma4v"},
                                                         {"qwen35", "qwen3vl_merger"},
                                                         {"qwen35moe", "qwen3vl_merger"}});

std::string_view architecture_name(const gguf::Reader& file) {
  return file.metadata().string("general.architecture").value_or("");
}

// Empty if hunch runs no encoder with the model.
std::string_view projector_type_for(const gguf::Reader& model) {
  const auto* fit = std::ranges::find(kEncoderFits, architecture_name(model), &EncoderFit::architecture);
  return fit == kEncoderFits.end() ? "" : fit->projector_type;
}

void expect_fit(const gguf::Reader& model, const gguf::Reader& encoder) {
  const gguf::Metadata& keys = encoder.metadata();
  const std::string_view type =
      keys.string("clip.vision.projector_type").value_or(keys.string("clip.projector_type").value_or(""));
  if (type.empty()) fail(ErrorKind::bad_file, "the file is no image encoder (mmproj)");
  if (type == projector_type_for(model)) return;
  if (std::ranges::count(kEncoderFits, type, &EncoderFit::projector_type) == 0) {
    fail(ErrorKind::unsupported,
         "the image encoder '{:.100}' is not supported; hunch runs those of SmolVLM, Gemma 3, Gemma 4 and Qwen3.5",
         type);
  }
  fail(ErrorKind::invalid_argument, "the image encoder '{}' does not go with the architecture {:.100}", type,
       architecture_name(model));
}

// hunch writes one name into both files, so an encoder that an earlier conversion left behind can be told.
void expect_one_source(const gguf::Metadata& model, const gguf::Metadata& encoder) {
  if (!model.integer("hunch.converter_version") || !encoder.integer("hunch.converter_version")) return;
  if (const auto name = encoder.string("general.name"); name != model.string("general.name"))
    fail(ErrorKind::invalid_argument, "it was converted from another model, {:.100}", name.value_or(""));
}

class EncoderSearch {
 public:
  EncoderSearch(const gguf::Reader& model, const HubOptions& options, const Reporter& reporter,
                const EncoderTaker& take)
      : model_(model), options_(options), reporter_(reporter), take_(take) {}

  void offer(gguf::Reader encoder) const {
    expect_fit(model_, encoder);
    take_(std::move(encoder));
  }

  // Ollama may name a whole model's file as the projector.
  void offer_file(const std::filesystem::path& file) const {
    gguf::Reader opened = open_gguf(file, options_, reporter_);
    offer(gguf::ollama::image_encoder_within(opened).value_or(opened));
  }

  // These throw why there is none.
  void search(const std::filesystem::path& file, const Modelfile& modelfile) const {
    if (const auto layer = projector_layer(modelfile)) return offer_file(*layer);
    if (const auto converted = encoder_of_copy(file)) return offer_file(*converted);
    // A GGUF file that was merged with adapters keeps its base's encoder.
    const std::optional<Recipe> recipe = recipe_of_copy(file);
    if (recipe && recipe->base.format != LocalModel::Format::gguf) fail(ErrorKind::not_found, "{}", kNoEncoder);
    auto within =
        gguf::ollama::image_encoder_within(recipe ? open_gguf(recipe->base.path, options_, reporter_) : model_);
    if (within) return offer(std::move(*within));
    search_beside(Origin(file, options_));
  }

 private:
  // Of the encoders whose files' names do not tell, those whose headers have the name of the model's file.
  std::vector<std::string> named_in_headers(const Origin& origin, std::vector<std::string> names) const {
    constexpr size_t kMostOpened = 64;
    names.resize(std::min(names.size(), kMostOpened));
    std::erase_if(names, [&](const std::string& name) {
      try {
        const gguf::Reader encoder(origin.folder() / name);
        return !name_one_model(encoder.metadata().string("general.name").value_or(""), origin.file());
      } catch (const Error&) {
        return true;
      }
    });
    return names;
  }

  void search_beside(const Origin& origin) const {
    const std::vector<std::string> neighbours = origin.neighbours();
    std::vector<std::string> all = neighbours;
    std::erase_if(all, [](const std::string& name) { return !is_encoder_name(name); });
    if (all.empty()) fail(ErrorKind::not_found, "{}", kNoEncoder);
    std::vector<std::string> names = encoders_for(origin.file(), neighbours, !origin.repository().empty());
    if (names.empty()) names = named_in_headers(origin, all);
    if (names.empty()) {
      fail(ErrorKind::not_found, "no image encoder beside it is known to be its own; name one, or call it mmproj-{}",
           std::filesystem::path(origin.file()).filename().string());
    }
    std::string first_trouble;
    for (const std::string& name : names) {
      try {
        if (!is_file(origin.folder() / name)) fail(ErrorKind::not_found, "it has not been downloaded");
        gguf::Reader encoder = open_gguf(origin.folder() / name, options_, reporter_);
        expect_one_source(model_.metadata(), encoder.metadata());
        return offer(std::move(encoder));
      } catch (const Error& error) {
        if (first_trouble.empty()) first_trouble = fmt::format("{} cannot be used: {}", name, error.what());
      }
    }
    fail(ErrorKind::not_found, "{}", first_trouble);
  }

  const gguf::Reader& model_;
  const HubOptions& options_;
  const Reporter& reporter_;
  const EncoderTaker& take_;
};

// The files of a repository that the encoder needs. The hub need not have them.
std::vector<std::string> wanted_for_encoder(const LocalModel& model, const Origin& origin, const HubOptions& options) {
  if (model.format == LocalModel::Format::safetensors) {
    if (!describes_image_encoder(model.path)) return {};
    return {kImageProcessorFile, kProcessorFile};
  }
  const std::vector<std::string> names = encoders_for(origin.file(), origin.neighbours(), /*is_repository=*/true);
  for (const std::string& name : names) {
    if (is_file(origin.folder() / name)) return {name};
  }
  if (names.empty() || projector_type_for(open_gguf(model.path, options)).empty()) return {};
  return {names[0]};
}

void fetch_encoder_files(const LocalModel& model, const HubOptions& options, const Reporter& reporter) {
  const bool is_gguf = model.format == LocalModel::Format::gguf;
  const Origin origin(is_gguf ? model.path : model.path / kConfigFile, options);  // any file of it will do
  if (origin.repository().empty()) return;
  const RepositoryCache cache(options, origin.repository());
  std::vector<std::string> names = wanted_for_encoder(model, origin, options);
  std::erase_if(names, [&](const std::string& name) {
    if (!is_file(origin.folder() / name)) return cache.is_known_absent(origin.commit(), name);
    const auto download = is_gguf ? DownloadedFile::at(origin.folder() / name, options) : std::nullopt;
    if (download && options.updates) download->verify(reporter);
    if (download) download->verify_once(reporter);
    return true;
  });
  if (names.empty() || options.offline) return;
  HttpClient http(options, reporter);
  http.set_patient(options.updates);  // the model runs without
  const Listing listing = list_repository(http, origin.repository(), origin.commit());
  http.set_patient(true);
  for (const std::string& name : names) {
    if (!listing.files.contains(name)) {
      cache.mark_absent(origin.commit(), name);
      continue;
    }
    const RemoteFile& file = listing.files.at(name);
    if (!is_gguf && file.size > Json::kMaxBytes)
      fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", name, Json::kMaxBytes);
    cache.expect_room(origin.commit(), {file});
    cache.fetch(http, origin.commit(), file, reporter);
  }
}

Plan plan_encoder_of(const Recipe& recipe, const Modelfile& modelfile, const HubOptions& options,
                     const Reporter& reporter) {
  if (recipe.base.format != LocalModel::Format::gguf)
    return describes_image_encoder(recipe.base.path) ? plan_image_encoder(recipe) : Plan();
  Plan plan;
  const auto copy = [&](const gguf::Reader& encoder) {
    plan.metadata = encoder.metadata();
    for (const gguf::Tensor& tensor : encoder.tensors()) plan.tensors.push_back({tensor.name, tensor, true});
  };
  const gguf::Reader model = open_gguf(recipe.base.path, options, reporter);
  const std::string why = offer_encoders(recipe.base.path, model, modelfile, options, reporter, copy);
  if (!why.empty() && why != kNoEncoder) fail(ErrorKind::unsupported, "{}", why);
  return plan;
}

// Marks the files that `hunch convert` may replace.
constexpr const char* kWrittenBeside = "hunch.written_beside_model";

bool was_written_beside(const std::filesystem::path& file) try {
  return gguf::Reader(file).metadata().flag(kWrittenBeside).value_or(false);
} catch (const Error&) {
  return false;
}

}  // namespace

std::string offer_encoders(const std::filesystem::path& file, const gguf::Reader& model, const Modelfile& modelfile,
                           const HubOptions& options, const Reporter& reporter, const EncoderTaker& take) {
  const EncoderSearch search(model, options, reporter, take);
  if (modelfile.projector) {
    if (modelfile.projector->empty()) return "its image encoder is turned off";
    search.offer_file(*modelfile.projector);
    return "";
  }
  try {
    with_own_errors(file.string(), [&] { search.search(file, modelfile); });
    return "";
  } catch (const Error& error) {
    reporter.throw_if_cancelled();
    return error.what();
  }
}

void fetch_encoder(const LocalModel& model, const HubOptions& options, const Reporter& reporter) {
  if (!options.wants_encoder || !model.is_from_hub()) return;
  try {
    with_own_errors(model.name, [&] { fetch_encoder_files(model, options, reporter); });
  } catch (const Error& error) {
    reporter.throw_if_cancelled();
    reporter.notice(fmt::format("Going on without the image encoder of {}: {}", model.name, error.what()));
  }
}

void write_with_encoder(Plan model, const std::filesystem::path& output, const Recipe& recipe,
                        const Modelfile& modelfile, WeightType type, const HubOptions& options,
                        const Reporter& reporter) {
  const std::filesystem::path file = output.parent_path() / ("mmproj-" + output.filename().string());
  const auto or_without_images = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      reporter.throw_if_cancelled();
      if (error.kind() == ErrorKind::io) throw;
      reporter.notice(fmt::format("{} will see no images: {}", output.string(), error.what()));
    }
  };
  Plan encoder;
  or_without_images([&] { encoder = plan_encoder_of(recipe, modelfile, options, reporter); });
  const bool is_own = was_written_beside(file);
  if (!encoder.tensors.empty() && is_file(file) && !is_own) {
    fail(ErrorKind::io,
         "the image encoder would replace {}, which hunch did not write; move that, or name another output",
         file.string());
  }
  write_plan(std::move(model), output, type, recipe.name(), reporter);
  if (is_own) std::filesystem::remove(file);  // it belongs to the model that was just replaced
  if (encoder.tensors.empty()) return;
  encoder.metadata.set_flag(kWrittenBeside, true);
  or_without_images([&] {
    write_plan(std::move(encoder), file, image_encoder_type(type), "the image encoder of " + recipe.name(), reporter);
    reporter.notice(fmt::format("The image encoder is in {}", file.string()));
  });
}

}  // namespace hunch::hub
