#pragma once

#include <string>
#include <string_view>

#include "hunch/error.h"

// The names that people type for the models of `hunch list`.
namespace hunch::cli {

// The listed name that `name` is short for: it may lack the owner and the tag, and be in any case. Any other name
// stays as it is. Throws if it is short for several.
std::string full_model_name(std::string_view name);

// Such as "; did you mean owner/repo?", or empty if no listed name is like this one.
std::string did_you_mean(std::string_view name);

// Calls `open` with the full name, and offers similar names if it finds nothing.
template <class Open>
auto with_full_name(std::string_view name, const Open& open) {
  const std::string full = full_model_name(name);
  try {
    return open(full);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    throw Error(error.kind(), error.what() + did_you_mean(full));
  }
}

// Whether a word that might be a prompt has the look of a model's name, or is that of a local model.
bool is_plainly_a_model(std::string_view word);

}  // namespace hunch::cli
