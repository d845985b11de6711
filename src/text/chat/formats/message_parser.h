#pragma once

#include <span>
#include <string_view>

#include "text/chat/scanning_parser.h"

namespace hunch::text {

// For replies that are a row of messages, each with a header that says whom it is for.
class MessageParser : public ScanningParser {
 public:
  static constexpr std::string_view kStart = "<|start|>";
  static constexpr std::string_view kRecipient = "to=";
  static constexpr std::string_view kMessage = "<|message|>";

  // Both lists must outlast the parser. The first of `body_ends` is the one that ends reasoning.
  MessageParser(ReplyPlan plan, std::span<const std::string_view> header_starts,
                std::span<const std::string_view> body_ends);

 protected:
  virtual bool is_reasoning(std::string_view header) const = 0;
  // At the start of a body: sets `call_` if that is a call. Returns false if it needs more text.
  virtual bool begin_call(std::string_view header) = 0;

  static std::string_view word_after(std::string_view header, std::string_view label);

 private:
  enum class Place { header, body_start, body, past_the_turn };

  bool step() override;
  void end_call(Outcome outcome) override;
  bool is_in_markup() const override;
  bool read_header();
  bool read_body();

  std::span<const std::string_view> header_starts_;
  std::span<const std::string_view> body_ends_;
  Place place_;
  std::string header_;
  bool takes_calls_ = true;
};

}  // namespace hunch::text
