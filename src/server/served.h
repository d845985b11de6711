#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hunch/chat.h"
#include "hunch/tokenizer.h"
#include "server/generator.h"

namespace hunch::server {

// What the command line and the Modelfile say about replies. A request's own fields prevail.
struct Settings {
  std::string name;  // of the model, as clients see it
  std::string path;
  Sampling sampling;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;     // for a request that says nothing of stops
  std::string template_kwargs_json;  // an object, or empty
  std::optional<bool> reasoning;     // enable_thinking; without it the template decides
  int reasoning_budget = -1;
  bool stop_loops = false;
  bool speculates = true;
  int embedding_norm = 2;  // as llama.cpp's `embd_normalize`
  bool truncates = false;  // texts to embed or rerank that are too long
};

// The loaded model, as routes see it. Thread-safe. A request's lease keeps it.
struct Served {
  Model model;
  Tokenizer tokenizer;
  ChatFormat chat;
  Generator& generator;
  Settings settings;
  bool is_sleeping = false;
};

}  // namespace hunch::server
