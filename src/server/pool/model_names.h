#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

namespace hunch::server {

// A name that stands for a model.
struct ModelName {
  std::string name;
  std::string model;  // as it is listed
};

// Whether clients send this name whatever the server runs: "local", "claude-sonnet-4-5" or "gpt-5".
bool is_placeholder(std::string_view name);

// "owner/repo" for "owner/repo:Q8_0", and otherwise the name itself. A safetensors repository is converted to that type
// by default, and is then listed without a tag.
std::string without_default_type(std::string_view name);

// The models that have `asked` as their name, or else as the fullest short form of it that any has.
std::set<std::string> models_meant_by(std::string_view asked, std::span<const ModelName> names);

// The model that a request means by `asked`, which may differ in case, and may lack the owner, the tag or ".gguf". The
// first of `names` is the default model's. That model takes a placeholder, and any name if no other model `runs`.
// Otherwise throws a 404, which names no model that does not run.
std::string choose_model(std::string_view asked, std::span<const ModelName> names,
                         const std::function<bool(const std::string& model)>& runs);

}  // namespace hunch::server
