#pragma once

#include <string>
#include <string_view>

#include "hunch/types.h"

namespace hunch::server {

// What a server calls the models of one purpose.
struct PurposeWords {
  std::string_view name;        // in replies
  std::string_view capability;  // in Ollama's lists
  std::string_view noun;
  std::string_view flag;  // that names the default one
  std::string_view path;  // of the route that most clients use
};

const PurposeWords& words_for(Purpose purpose);

// Throws a 400 that says what the model is for, unless that is what is wanted.
void expect_purpose(const std::string& model, Purpose own, Purpose wanted);

}  // namespace hunch::server
