#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/batch_file.h"
#include "hunch/bench.h"
#include "hunch/chat.h"
#include "hunch/draft_choice.h"
#include "hunch/hub.h"
#include "hunch/info.h"
#include "hunch/perplexity.h"
#include "hunch/request.h"

// What --json prints. Each result is one line, with its line end.
namespace hunch::cli {

struct Exchange {
  std::vector<Token> prompt;
  Reply reply;
  std::string text;  // of the reply, without its reasoning
  std::string reasoning;
  std::vector<ReplyDelta> parts;
  bool has_tools = false;
  bool has_log_probs = false;
  bool has_alternatives = false;
};

// The first turn of a conversation, with any others under "later_turns".
std::string to_json(std::span<const Exchange> turns);
// The same after the line's number, the `hash` if there is one, and its ids. ResultsFile relies on that order.
// `body` is the JSON of the response to one of OpenAI's lines.
std::string to_json(const BatchLine& asked, const std::string& hash, std::span<const Exchange> turns,
                    const std::string& body);
std::string to_json(const BatchLine& asked, const Error& error);
std::string to_json(const StepBenchResult& result, int context);
std::string to_json(const ModelInfo& info, const std::string& trial, const std::vector<DraftChoice>& choices,
                    const Model& model);
std::string to_json(const std::vector<StoredModel>& models);
std::string to_json(const DeviceList& list);
std::string to_json(const Perplexity& result, int context);

std::string_view kind_name(Device::Kind kind);

}  // namespace hunch::cli
