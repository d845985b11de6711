#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/call.h"

namespace hunch::server {

// A stretch of reasoning, a stretch of content, or one tool call.
struct Block {
  ReplyDelta::Kind kind;  // never `arguments`
  int index;              // in the reply
  std::string text;       // of a call, its arguments
  std::string name;       // of a call
};

// The blocks of an unstreamed reply: the reasoning, the content, and then the calls.
std::vector<Block> blocks_of(const Answer& answer);

// For the protocols that stream one block at a time, and announce where each starts and ends.
class BlockWire : public Wire {
 public:
  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) final;

 protected:
  virtual std::string start(const Block& block) = 0;
  virtual std::string grow(const Block& block, const std::string& text) = 0;
  virtual std::string end(const Block& block, bool is_complete) = 0;

  // Ends the open block, if there is one.
  std::string end_block(bool is_complete);

 private:
  std::optional<Block> open_;
  int count_ = 0;
};

}  // namespace hunch::server
