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

// Whether the block is a call whose arguments are a whole object.
bool is_whole_call(const Block& block);

// For the protocols that stream one block at a time, and announce where each starts and ends.
class BlockWire : public Wire {
 public:
  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) final;

 protected:
  // Whether clients would run a call of this tool even if it was cut off or garbled. Such a call is sent only once it
  // has ended, and as content unless it is whole.
  virtual bool needs_whole_call(const std::string& name) const = 0;
  virtual std::string start(const Block& block) = 0;
  virtual std::string grow(const Block& block, const std::string& text) = 0;
  virtual std::string end(const Block& block, bool is_complete) = 0;

  // Ends the open block, if there is one.
  std::string end_block(bool is_complete);
  // The blocks of an unstreamed reply: the reasoning, the content, and then the calls.
  std::vector<Block> blocks_of(const Answer& answer) const;

 private:
  bool is_held(const Block& block) const {
    return block.kind == ReplyDelta::Kind::call && needs_whole_call(block.name);
  }
  Block safe_form(Block block) const;

  std::optional<Block> open_;
  int count_ = 0;
};

}  // namespace hunch::server
