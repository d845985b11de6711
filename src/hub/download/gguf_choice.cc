#include "hub/download/gguf_choice.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "hub/download/http.h"

namespace hunch::hub {
namespace {

// Q4_0 is last because published files of that type mostly keep their output matrix in a K-quant.
constexpr std::array kPreferredTags = {"q8_0", "bf16", "f16", "fp16", "f32", "fp32", "q4_0"};
constexpr size_t kMaxListed = 40;
constexpr size_t kNone = std::string_view::npos;

bool is_gguf_model(std::string_view name) {
  const std::string file = lower_case(name.substr(name.rfind('/') + 1));
  return file.ends_with(".gguf") && file.find("mmproj") == kNone && file != "imatrix.gguf" &&
         !file.ends_with(".imatrix.gguf");
}

// As in "model-00001-of-00003.gguf".
bool is_split_part(std::string_view name) { return name.find("-of-000") != kNone; }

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

std::vector<std::string> whole_models(const std::vector<std::string>& names) {
  std::vector<std::string> models = names;
  std::erase_if(models, [](const std::string& name) { return !is_gguf_model(name) || is_split_part(name); });
  std::ranges::sort(models, [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return models;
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

std::optional<std::string> choose_gguf(const std::vector<std::string>& names, std::string_view tag) {
  const std::vector<std::string> models = whole_models(names);
  if (!tag.empty()) {
    const auto match = std::ranges::find_if(models, [&](const std::string& name) { return has_tag(name, tag); });
    return match == models.end() ? std::nullopt : std::optional(*match);
  }
  for (const char* preferred : kPreferredTags) {
    if (auto name = choose_gguf(models, preferred)) return name;
  }
  if (models.size() == 1 && !names_a_quantization(models[0])) return models[0];
  return std::nullopt;
}

void fail_to_choose(const std::vector<std::string>& names, std::string_view tag, std::string_view repository) {
  const std::vector<std::string> models = whole_models(names);
  for (const std::string& name : names) {
    if (is_gguf_model(name) && is_split_part(name) && (tag.empty() ? models.empty() : has_tag(name, tag))) {
      fail(ErrorKind::unsupported, "{} of {} is part of a split GGUF, which hunch does not read", name, repository);
    }
  }
  if (models.empty()) {
    if (tag.empty()) fail(ErrorKind::unsupported, "{} has neither safetensors weights nor a GGUF file", repository);
    fail(ErrorKind::not_found, "{} has no GGUF files for the tag {} to choose from", repository, tag);
  }
  std::string list = models[0];
  for (size_t i = 1; i < std::min(models.size(), kMaxListed); ++i) list += ", " + models[i];
  if (models.size() > kMaxListed) list += ", ...";
  if (tag.empty()) {
    fail(ErrorKind::unsupported, "{} has no file of a type that hunch runs (Q8_0, BF16, F16, F32, Q4_0); it has {}",
         repository, list);
  }
  fail(ErrorKind::not_found, "{} has no file for the tag {}; it has {}", repository, tag, list);
}

}  // namespace hunch::hub
