#include "text/chat/roles.h"

#include <algorithm>

#include "text/chat/history.h"

namespace hunch::text {
namespace {

using jinja::Text;
using Turns = std::vector<Turn>;

Turns with_neighbours_joined(Turns turns) {
  Turns joined;
  for (Turn& turn : turns) {
    if (turn.role() == "assistant" && turn.is_empty() && &turn != &turns.back()) continue;
    const bool follows_call = !joined.empty() && (joined.back().has_calls() || joined.back().role() == "tool");
    if (turn.role() == "tool" && !follows_call) turn = as_user_text(turn);
    if (!joined.empty() && joined.back().role() == turn.role() && turn.role() != "tool") {
      joined.back().absorb(turn);
    } else {
      joined.push_back(std::move(turn));
    }
  }
  return joined;
}

Turns with_gaps_filled(Turns turns) {
  Turns filled;
  bool is_users_turn = true;
  for (Turn& turn : turns) {
    const bool is_users = turn.role() == "user";
    if (is_users || (turn.role() == "assistant" && !turn.has_calls())) {
      // The templates that count so refuse an empty reply.
      if (is_users != is_users_turn) filled.push_back(is_users ? Turn("assistant", Text("Done.")) : Turn("user", {}));
      is_users_turn = !is_users;
    }
    filled.push_back(std::move(turn));
  }
  return filled;
}

}  // namespace

bool is_instruction(const Turn& turn) { return turn.role() == "system" || turn.role() == "developer"; }

Turns recast(Turns turns, Recast how) {
  if (how == Recast::nothing) return turns;
  Turns result;
  bool is_late = how == Recast::system_as_user;
  bool follows_instruction = false;
  for (Turn& turn : turns) {
    const bool instructs = is_instruction(turn);
    is_late |= !instructs;
    if (instructs) turn.set_role(is_late && how != Recast::developer_as_system ? "user" : "system");
    // Joining neighbours suits the templates that want one system message, or strictly alternating roles.
    if (how != Recast::developer_as_system && (instructs || follows_instruction) && !result.empty() &&
        result.back().role() == turn.role()) {
      result.back().absorb(turn);
    } else {
      result.push_back(std::move(turn));
    }
    follows_instruction = instructs;
  }
  return result;
}

Turns alternate(Turns turns, Alternation how) {
  if (how >= Alternation::joined) turns = with_neighbours_joined(std::move(turns));
  if (how >= Alternation::user_first) {
    const auto first = std::ranges::find_if_not(turns, is_instruction);
    if (first == turns.end() || first->role() != "user") turns.insert(first, Turn("user", {}));
  }
  if (how == Alternation::strict) return with_gaps_filled(std::move(turns));
  return turns;
}

}  // namespace hunch::text
