#include "text/chat/history.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "text/chat/fields.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Text;
using jinja::Value;
using Turns = std::vector<Turn>;

// Some APIs and clients send a reply's reasoning, its text and each of its calls as messages of their own.
bool is_rest_of_reply(const Turn& earlier, const Turn& next) {
  if (earlier.role() != "assistant" || next.role() != "assistant" || next.is_empty()) return false;
  const bool is_only_calls = next.content().size() == 0 && next.text_of("reasoning_content").empty();
  return earlier.has_calls() || earlier.content().size() == 0 || is_only_calls;
}

Turns with_whole_replies(Turns turns) {
  Turns whole;
  for (Turn& turn : turns) {
    if (!whole.empty() && is_rest_of_reply(whole.back(), turn)) {
      whole.back().absorb(turn);
    } else {
      whole.push_back(std::move(turn));
    }
  }
  return whole;
}

// Some clients number their calls.
std::string id_text(const Value& id) {
  return id.is_none() ? "" : std::string(id.is_string() ? id.as_string() : to_json(id).view());
}

class ResultMatcher {
 public:
  explicit ResultMatcher(Turns turns) : turns_(std::move(turns)), is_placed_(turns_.size()) {
    for (size_t i = 0; i < turns_.size(); ++i) {
      if (turns_[i].role() == "assistant") add_reply(i);
      if (turns_[i].role() == "tool") add_result(i);
    }
    match_by_position();
  }

  Turns take() && {
    Turns ordered;
    auto call = calls_.begin();
    for (size_t i = 0; i < turns_.size(); ++i) {
      if (!is_placed_[i]) ordered.push_back(std::move(turns_[i]));
      const auto next = std::find_if(call, calls_.end(), [&](const PastCall& each) { return each.turn != i; });
      auto end = next;
      while (end != call && !end[-1].result) --end;
      for (; call != end; ++call) {
        Turn result = call->result ? std::move(turns_[*call->result]) : Turn("tool", Text("[no result]"));
        result.set("tool_call_id", call->id);
        result.set("name", call->name);
        ordered.push_back(std::move(result));
      }
      call = next;
    }
    return ordered;
  }

 private:
  struct PastCall {
    size_t turn;
    Value id;
    Value name;
    bool had_id;
    std::optional<size_t> result;
  };

  // The calls of one message that came with one id. Clients reuse ids, also within a message.
  struct Namesakes {
    std::vector<size_t> calls;
    size_t answered = 0;
  };

  void add_reply(size_t index) {
    match_by_position();
    first_of_reply_ = calls_.size();
    if (!turns_[index].has_calls()) return;
    Items calls = field(turns_[index].fields(), "tool_calls").as_items();
    std::set<std::string> ids;
    for (Value& given : calls) {
      Dict call = given.as_dict();
      const std::string given_id = id_text(field(call, "id"));
      const bool is_new = ids.insert(given_id).second;
      if (is_new) by_id_[given_id] = {};
      by_id_[given_id].calls.push_back(calls_.size());
      const Value id = Value::string(is_new && !given_id.empty() ? given_id : fmt::format("call_{:04}", calls_.size()),
                                     jinja::Origin::request);
      calls_.push_back({index, id, field(field(call, "function").as_dict(), "name"), !given_id.empty()});
      set_field(call, "id", id);
      given = Value::dict(std::move(call));
    }
    turns_[index].set("tool_calls", Value::list(std::move(calls)));
  }

  void add_result(size_t index) {
    const std::string id = id_text(field(turns_[index].fields(), "tool_call_id"));
    const auto found = id.empty() ? by_id_.end() : by_id_.find(id);
    if (found == by_id_.end()) return unmatched_.push_back(index);
    auto& [calls, answered] = found->second;
    if (answered < calls.size() && !calls_[calls[answered]].result) return place(index, calls_[calls[answered++]]);
    if (calls.back() < first_of_reply_) return unmatched_.push_back(index);
    if (const std::optional<size_t> earlier = calls_[calls.back()].result) {  // a tool may report twice
      turns_[*earlier].absorb(turns_[index]);
      is_placed_[index] = true;
    }
  }

  // Gives the latest reply's results without a known id to its calls without a result: by name, or else in order.
  void match_by_position() {
    const auto first = calls_.begin() + static_cast<ptrdiff_t>(first_of_reply_);
    const bool ids_work = std::any_of(first, calls_.end(), [](const PastCall& call) { return call.result; });
    for (const size_t index : std::exchange(unmatched_, {})) {
      if (first == calls_.end()) break;
      Turn& result = turns_[index];
      const bool may_be_any = !ids_work || id_text(field(result.fields(), "tool_call_id")).empty();
      const auto is_open = [&](const PastCall& call) {
        jinja::Sandbox::spend(1);
        return !call.result && (may_be_any || !call.had_id);
      };
      const std::string_view name = result.text_of("name");
      auto call = std::find_if(first, calls_.end(),
                               [&](const PastCall& each) { return is_open(each) && each.name.as_string() == name; });
      if (call == calls_.end()) call = std::find_if(first, calls_.end(), is_open);
      if (call != calls_.end()) {
        place(index, *call);
      } else {
        result = as_user_text(result);  // or it would pass for the result of one of these calls
      }
    }
  }

  void place(size_t index, PastCall& call) {
    call.result = index;
    is_placed_[index] = true;
  }

  Turns turns_;
  std::vector<bool> is_placed_;  // for each turn, whether it is a result that has found its call
  std::vector<PastCall> calls_;
  size_t first_of_reply_ = 0;  // the first of `calls_` that is in the assistant's latest message
  std::map<std::string, Namesakes> by_id_;
  std::vector<size_t> unmatched_;  // results since that message
};

}  // namespace

Turns in_order(Turns turns) { return ResultMatcher(with_whole_replies(std::move(turns))).take(); }

Turn as_user_text(const Turn& result) {
  Turn turn("user", Text("The result of an earlier tool call:\n"));
  turn.add_to_content(result.content());
  return turn;
}

}  // namespace hunch::text
