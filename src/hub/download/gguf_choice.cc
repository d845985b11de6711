#include "hub/download/gguf_choice.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "gguf/split.h"
#include "hub/conversion_tags.h"
#include "hub/download/http.h"

namespace hunch::hub {
namespace {

constexpr std::array kPreferredTags = {"q8_0",   "bf16",    "f16",    "fp16", "f32",    "fp32",   "q4_0",
                                       "q4_k_m", "q4_k_xl", "q5_k_m", "q6_k", "iq4_xs", "q4_k_s", "mxfp4"};
constexpr size_t kMaxListed = 40;
constexpr size_t kNone = std::string_view::npos;

bool is_gguf_model(std::string_view name) {
  const std::string file = lower_case(name.substr(name.rfind('/') + 1));
  return file.ends_with(".gguf") && file.find("mmproj") == kNone && file != "imatrix.gguf" &&
         !file.ends_with(".imatrix.gguf");
}

// Of a split model, only the first part counts, and only if the others are there.
bool is_whole(const std::string& name, const std::set<std::string>& names) {
  const std::vector<std::string> parts = gguf::split_parts(name);
  return parts[0] == name && std::ranges::all_of(parts, [&](const std::string& part) { return names.contains(part); });
}

// An underscore may come before a tag ("model_q8_0") but not after it, so Q4_K does not pick Q4_K_M.
bool has_tag(std::string_view name, std::string_view tag) {
  const std::string text = '/' + lower_case(name) + '/';
  const std::string word = lower_case(tag);
  const bool may_follow_underscore = word.find_first_of("0123456789") != kNone && word[0] >= 'a';
  const std::string_view before = may_follow_underscore ? "/-._" : "/-.";
  const std::string_view after = "/-.";
  for (size_t at = text.find(word, 1); at != kNone; at = text.find(word, at + 1)) {
    if (before.find(text[at - 1]) != kNone && after.find(text[at + word.size()]) != kNone) return true;
  }
  return false;
}

// Whether the name states a block type, such as Q4_K_M or IQ2_XS.
bool names_a_quantization(std::string_view name) {
  const std::string text = lower_case(name);
  for (char bits = '1'; bits <= '8'; ++bits) {
    if (text.find(std::string{'q', bits, '_'}) != kNone) return true;
  }
  return false;
}

}  // namespace

bool is_drafter_name(std::string_view name) {
  const std::string file = lower_case(name.substr(name.rfind('/') + 1));
  return std::ranges::any_of(kDrafterPrefixes, [&](std::string_view start) { return file.starts_with(start); });
}

std::vector<std::string> whole_models(const std::vector<std::string>& names) {
  std::vector<std::string> models = names;
  const std::set<std::string> all(names.begin(), names.end());
  std::erase_if(models, [&](const std::string& name) { return !is_gguf_model(name) || !is_whole(name, all); });
  std::ranges::sort(models, [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return models;
}

std::string tag_for(const std::vector<std::string>& names, const std::string& file) {
  constexpr std::string_view kFirstPart = "-00001-of-";
  std::string stem = file.substr(0, std::min(file.rfind(kFirstPart), file.rfind('.')));
  const std::string word = stem.substr(stem.find_last_of("-./") + 1);
  return !word.empty() && !is_drafter_name(file) && choose_gguf(names, word, false) == file ? word : file;
}

std::optional<std::string> choose_gguf(const std::vector<std::string>& names, std::string_view tag, bool is_all) {
  std::vector<std::string> models = whole_models(names);
  if (!is_drafter_name(fmt::format("{}-", tag)) && !std::ranges::all_of(models, is_drafter_name))
    std::erase_if(models, is_drafter_name);
  const auto tagged = [&](std::string_view word) {
    const auto match = std::ranges::find_if(models, [&](const std::string& name) { return has_tag(name, word); });
    return match == models.end() ? std::nullopt : std::optional(*match);
  };
  if (!tag.empty()) return tagged(tag);
  for (const char* preferred : kPreferredTags) {
    auto name = tagged(preferred);
    const bool is_float = preferred[0] == 'b' || preferred[0] == 'f';
    if (name && !(is_float && gguf::split_parts(*name).size() > 1)) return name;  // those are huge
  }
  if (models.size() == 1 && (is_all || !names_a_quantization(models[0]))) return models[0];
  return std::nullopt;
}

void fail_to_choose(const std::vector<std::string>& names, std::string_view tag, std::string_view repository) {
  const std::vector<std::string> models = whole_models(names);
  if (models.empty()) {
    if (tag.empty()) fail(ErrorKind::unsupported, "{} has neither safetensors weights nor a GGUF file", repository);
    std::string types;
    for (const ConversionTag& each : kConversionTags) types += fmt::format(" {}", each.name);
    fail(ErrorKind::not_found, "{} has no GGUF files for the tag {} to choose from; safetensors convert to{}",
         repository, tag, types);
  }
  std::string list = models[0];
  for (size_t i = 1; i < std::min(models.size(), kMaxListed); ++i) list += ", " + models[i];
  if (models.size() > kMaxListed) list += ", ...";
  if (tag.empty())
    fail(ErrorKind::invalid_argument, "{} has several files; pick one with {}:TAG: {}", repository, repository, list);
  fail(ErrorKind::not_found, "{} has no file for the tag {}; it has {}", repository, tag, list);
}

}  // namespace hunch::hub
