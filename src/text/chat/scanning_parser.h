#pragma once

#include <memory>

#include "hunch/chat.h"
#include "text/chat/call_reader.h"

namespace hunch::text {

// The loop that all formats share. Text before the scanner's mark has been dealt with.
class ScanningParser : public ReplyParser {
 public:
  explicit ScanningParser(ReplyPlan plan);

  std::vector<ReplyDelta> feed(std::string_view text) final;
  std::vector<ReplyDelta> finish(FinishReason reason) final;

 protected:
  using Kind = ReplyDelta::Kind;
  using Outcome = CallReader::Outcome;

  // Reads on outside calls. Returns false if it needs more text.
  virtual bool step() = 0;
  // `call_` has ended. What it wrote is dropped already, and the rest of what it read is still marked.
  virtual void end_call(Outcome outcome) = 0;
  // Whether the text that is left at the end is markup that was cut off.
  virtual bool is_in_markup() const { return false; }

  void write_marked() { stream_.out.write_text(kind_, stream_.in.take_marked()); }
  // Writes the text before the first of the markers, and returns that marker, or none yet.
  std::string_view write_until(std::span<const std::string_view> markers);
  void drop(size_t length);
  void begin_section(Kind kind);

  ReplyStream stream_;
  Kind kind_;                         // of the text
  std::unique_ptr<CallReader> call_;  // reads in place of `step` until it ends

 private:
  bool read_call();
};

}  // namespace hunch::text
