// Any template either renders or throws hunch::Error, and leaks nothing.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "hunch/error.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"

namespace {

constexpr std::string_view kContext = R"({
  "messages": [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": " Wie spät ist es in 東京?\n"},
    {"role": "assistant", "content": "", "reasoning_content": "Ask the clock.", "tool_calls": [
      {"id": "abcdefghi", "type": "function", "function": {"name": "time", "arguments": {"zones": [9, 5.5, null]}}}]},
    {"role": "tool", "tool_call_id": "abcdefghi", "content": "{\"hour\": 9}"}],
  "tools": [{"type": "function", "function": {"name": "time", "description": "Tells the time.", "parameters": {
    "type": "object", "properties": {"zones": {"type": "array", "items": {"type": "number"}}}, "required": ["zones"]}}}],
  "add_generation_prompt": true, "bos_token": "<s>", "eos_token": "</s>"})";

constexpr int64_t kSteps = 100'000;  // enough for real templates, and few enough to keep runs short

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hunch::text::jinja;
  static const Value kVariables = read_json(kContext, Origin::request, "the context");
  try {
    Template({reinterpret_cast<const char*>(data), size}).render(kVariables.as_dict(), {std::tm{}, kSteps});
  } catch (const hunch::Error&) {
    return 0;
  }
  return 0;
}
