#include "grammar/parser.h"

#include <algorithm>
#include <utility>

namespace hunch::grammar {
namespace {

using Kind = Node::Kind;

constexpr size_t kEntryBytes = 160;    // of the tables' own records
constexpr size_t kReadersPerStep = 4;  // testing a byte is cheaper than the other steps

[[noreturn]] void fail_as_too_ambiguous() {
  fail(ErrorKind::invalid_argument,
       "the grammar is too large or too ambiguous: one token passes the limit of {} parsing steps", kMaxParseSteps);
}

bool calls(const Node& node) { return node.kind == Kind::call || node.kind == Kind::counted; }

Item within(ContextId context, Item item) {
  if (item.context == kOwnContext) item.context = context;
  return item;
}

// Of items that differ only in a count that is high enough, the lowest allows all that the others do. Without this, a
// rule such as ([a-z]+ " "?){1,500} would keep an item for each way to cut the text.
void sort_and_prune(Items& items, const std::vector<Node>& nodes) {
  std::sort(items.begin(), items.end());
  Items kept;
  for (const Item& item : items) {
    const Item* last = kept.empty() ? nullptr : &kept.back();
    const bool alike = last && last->node == item.node && last->context == item.context && last->rule == item.rule;
    if (!alike || (last->counter != item.counter && last->counter < nodes[item.node].count.min)) kept.push_back(item);
  }
  items = std::move(kept);
}

}  // namespace

Parser::Parser(Grammar grammar, size_t cache_bytes)
    : grammar_(std::move(grammar)),
      nodes_(grammar_.rules().nodes),
      byte_class_(grammar_.rules().byte_class),
      classes_(grammar_.rules().classes),
      cache_bytes_(cache_bytes) {
  queue_.clear();
  queue_.add({grammar_.rules().root});
  start_ = intern_state(close());
  pin(start_);
}

void Parser::begin_task() {
  ++task_;
  spent_ = 0;
  if (bytes_ > kept_bytes_ + cache_bytes_ || kept_bytes_ > kMaxParserBytes) forget_unpinned();
  if (kept_bytes_ > kMaxParserBytes)
    fail(ErrorKind::invalid_argument, "the grammar needs more than the limit of {} MiB", kMaxParserBytes >> 20);
}

void Parser::spend(size_t steps) {
  spent_ += steps;
  if (spent_ > kMaxParseSteps) fail_as_too_ambiguous();
}

Parser::State Parser::first_step(State state, uint8_t byte) {
  const size_t index = state * classes_ + byte_class_[byte];
  Move move = moves_[index].cost != 0 ? moves_[index] : find_move(state, byte);
  spend(move.cost);
  if (StateEntry& target = states_[move.target]; move.target != kRejected && target.task != task_) {
    spend(classes_ + contexts_[target.context].cost);
    target.task = task_;
  }
  move.task = task_;
  moves_[index] = move;
  return move.target;
}

Parser::Move Parser::find_move(State state, uint8_t byte) {
  const ContextId context = states_[state].context;
  size_t tested = 0;
  queue_.clear();
  for (const Items* items : {&states_.items(state), &std::as_const(contexts_[context].readers)}) {
    tested += items->size();
    for (const Item& item : *items) {
      const Node& node = nodes_[item.node];
      if (node.kind == Kind::byte && byte >= node.low && byte <= node.high)
        queue_.add(within(context, item).at(node.next));
    }
  }
  Items items = close();
  const auto cost = static_cast<uint32_t>(1 + tested / kReadersPerStep + queue_.offers());
  return {intern_state(std::move(items)), cost};
}

// Follows the queued items as far as they go without reading. Returns those that read, call, or end the text.
Items Parser::close() {
  Items resting;
  for (size_t i = 0; i < queue_.size(); ++i) {
    const Item item = queue_[i];
    const Node& node = nodes_[item.node];
    const bool predicted = item.context == kOwnContext;
    switch (node.kind) {
      case Kind::fork:
        queue_.add(item.at(node.next));
        queue_.add(item.at(node.other));
        break;
      case Kind::leave:
        if (item.counter >= node.count.min) queue_.add({node.next, item.context, item.rule});
        break;
      case Kind::ret:
        // A predicted rule that returns has read nothing, and its callers have stepped over it already.
        if (item.context == kNoContext) {
          resting.push_back(item);
        } else if (!predicted) {
          resume_callers(item);
        }
        break;
      case Kind::call:
      case Kind::counted:
        if (node.kind == Kind::counted && item.counter >= node.count.max) break;
        if (node.kind == Kind::call && nodes_[node.other].nullable) queue_.add(item.at(node.next));
        if (predicted) queue_.add({node.other, kOwnContext, node.other});
        [[fallthrough]];
      default:
        resting.push_back(item);
    }
    if (queue_.offers() > kMaxParseSteps) fail_as_too_ambiguous();
  }
  return resting;
}

void Parser::resume_callers(const Item& finished) {
  const Items& callers = contexts_[finished.context].callers;
  const auto calls_earlier_rule = [&](const Item& caller) { return nodes_[caller.node].other < finished.rule; };
  auto caller = std::partition_point(callers.begin(), callers.end(), calls_earlier_rule);
  for (; caller != callers.end() && nodes_[caller->node].other == finished.rule; ++caller) {
    const Node& node = nodes_[caller->node];
    Item resumed = within(finished.context, *caller).at(node.next);
    // With no upper bound, counts past the lower one are all alike.
    if (node.kind == Kind::counted && (node.count.max != kUnbounded || resumed.counter < node.count.min))
      ++resumed.counter;
    queue_.add(resumed);
  }
}

Parser::State Parser::intern_state(Items items) {
  if (items.empty()) return kRejected;
  sort_and_prune(items, nodes_);
  if (const State known = states_.find(items)) return known;

  Items callers;
  for (const Item& item : items) {
    if (calls(nodes_[item.node])) callers.push_back(item);
  }
  StateEntry entry{.complete = items[0].node == kReturn, .in_distinct_list = any_in_distinct_list(items)};
  for (const Item& caller : callers) entry.opens = std::max(entry.opens, nodes_[caller.node].distinct);
  entry.context = intern_context(std::move(callers));
  moves_.resize(std::max(moves_.size(), (states_.end() + 1) * classes_));
  const State state = states_.insert(std::move(items), entry);
  bytes_ += bytes_of_state(state);
  return state;
}

ContextId Parser::intern_context(Items callers) {
  if (callers.empty()) return kNoContext;
  if (const ContextId known = contexts_.find(callers)) return known;

  queue_.clear();
  for (const Item& caller : callers) {
    const NodeId rule = nodes_[caller.node].other;
    queue_.add({rule, kOwnContext, rule});
  }
  Context context{.callers = callers, .in_distinct_list = any_in_distinct_list(callers)};
  for (const Item& item : close()) (calls(nodes_[item.node]) ? context.callers : context.readers).push_back(item);
  context.cost = queue_.offers();
  std::sort(context.callers.begin(), context.callers.end(),
            [this](const Item& a, const Item& b) { return nodes_[a.node].other < nodes_[b.node].other; });
  const ContextId id = contexts_.insert(std::move(callers), std::move(context));
  bytes_ += bytes_of_context(id);
  return id;
}

bool Parser::any_in_distinct_list(const Items& items) const {
  return std::ranges::any_of(items, [&](const Item& item) {
    return nodes_[item.node].distinct != Distinct::no || contexts_[item.context].in_distinct_list;
  });
}

std::optional<uint8_t> Parser::only_byte(State state) {
  if (complete(state)) return std::nullopt;
  std::optional<uint8_t> only;
  for (const Items* items : {&states_.items(state), &std::as_const(contexts_[states_[state].context].readers)}) {
    spend(items->size() / kReadersPerStep);
    for (const Item& item : *items) {
      const Node& node = nodes_[item.node];
      if (node.kind != Kind::byte) continue;
      if (node.low != node.high || only.value_or(node.low) != node.low) return std::nullopt;
      only = node.low;
    }
  }
  return only;
}

Parser::State Parser::representative(State state, size_t horizon) {
  Items items = states_.items(state);
  for (Item& item : items) {
    const Node& node = nodes_[item.node];
    if (node.kind != Kind::counted) continue;
    const size_t furthest = item.counter + horizon;  // each count takes a byte or more
    if (furthest < node.count.min) item.counter = 0;
    if (item.counter > node.count.min && furthest < node.tightest_max) item.counter = node.count.min;
  }
  return intern_state(std::move(items));
}

size_t Parser::bytes_of_state(State state) const {
  return kEntryBytes + classes_ * sizeof(Move) + states_.items(state).capacity() * sizeof(Item);
}

size_t Parser::bytes_of_context(ContextId context) const {
  const Context& entry = contexts_[context];
  return kEntryBytes +
         (contexts_.items(context).capacity() + entry.callers.capacity() + entry.readers.capacity()) * sizeof(Item);
}

void Parser::forget_unpinned() {
  std::vector<bool> needed(contexts_.end());
  std::vector<ContextId> unvisited;
  const auto need = [&](ContextId context) {
    if (context == kNoContext || needed[context]) return;
    needed[context] = true;
    unvisited.push_back(context);
  };

  bytes_ = 0;
  for (State state = 1; state < states_.end(); ++state) {
    if (states_[state].pins > 0) {
      bytes_ += bytes_of_state(state);
      need(states_[state].context);
      for (const Item& item : states_.items(state)) need(item.context);
    } else if (states_.holds(state)) {
      states_.release(state);
    }
  }
  while (!unvisited.empty()) {
    const ContextId context = unvisited.back();
    unvisited.pop_back();
    bytes_ += bytes_of_context(context);
    for (const Item& item : contexts_.items(context)) need(item.context);
  }
  for (ContextId context = 1; context < contexts_.end(); ++context) {
    if (!needed[context] && contexts_.holds(context)) contexts_.release(context);
  }
  std::fill(moves_.begin(), moves_.end(), Move{});
  kept_bytes_ = bytes_;
  ++generation_;
}

}  // namespace hunch::grammar
