#include "speculate/drafters/byte_drafter.h"

#include <algorithm>

namespace hunch {
namespace {

// The most tokens that stay open to being tokenized again. More bytes seldom change a long word so far from its end.
constexpr size_t kMaxTailTokens = 3;
// Cached proposals are used only if at most this share of the probability lies on nodes that the draft model has not
// scored.
constexpr double kMostUnknown = 0.3;

void ask_with_ancestors(TextTree::Node& node, std::vector<TextTree::Node*>& nodes) {
  if (node.is_asked) return;
  if (node.parent != nullptr) ask_with_ancestors(*node.parent, nodes);
  node.is_asked = true;
  nodes.push_back(&node);
}

}  // namespace

// The draft model may never be asked, so a conversation is transcribed only at its first prefill.
ByteDrafter::Sequence& ByteDrafter::open(SequenceId sequence, std::span<const Token> context) {
  Sequence& state = sequences_[sequence];
  if (state.seen > 0) return state;
  const std::vector<Token> forked = std::move(state.settled);
  auto [tokens, text] = vocabularies_.transcribe(context);
  state = {.settled = std::move(tokens), .tail = std::move(text), .seen = context.size()};
  settle(sequence, state);
  const auto difference = std::ranges::mismatch(state.settled, forked).in1;
  model_.shorten(sequence, std::min<size_t>(difference - state.settled.begin(), state.settled.size() - 1));
  return state;
}

// Moves all of the tail but its last word to the settled tokens.
void ByteDrafter::settle(SequenceId sequence, Sequence& state) {
  const TokenTable& own = vocabularies_.own;
  const std::vector<Token> cut = own.encode(state.tail);
  size_t count = cut.size();
  size_t tail_bytes = 0;
  while (count > 0 && cut.size() - count < kMaxTailTokens) {
    tail_bytes += own.piece(cut[--count]).size();
    if (count > 0 && is_word_boundary(own.piece(cut[count - 1]), own.piece(cut[count]))) break;
  }
  if (count == 0) return;
  const std::span<const Token> gained = std::span(cut).first(count);
  state.settled.insert(state.settled.end(), gained.begin(), gained.end());
  state.tail.erase(0, state.tail.size() - std::min(tail_bytes, state.tail.size()));
  if (!state.tree.root().is_scored) return state.tree.clear();
  model_.commit(sequence, state.settled, std::vector<TokenOutcome>(count));
  state.tree.advance(gained);
}

void ByteDrafter::commit(SequenceId sequence, std::span<const Token> context,
                         std::span<const TokenOutcome> /*outcomes*/) {
  const auto entry = sequences_.find(sequence);
  if (entry == sequences_.end() || entry->second.seen == 0) return;
  Sequence& state = entry->second;
  state.tail = text_of(state, {sequence, context, {}});
  state.seen = context.size();
  settle(sequence, state);
}

std::string ByteDrafter::text_of(const Sequence& state, const Query& query) const {
  std::string text = state.tail;
  for (size_t index = state.seen; index < query.size(); ++index) text += vocabularies_.target.piece(query[index]);
  return text;
}

Respelling ByteDrafter::respelling_at(const Query& query) const {
  return {vocabularies_.target, vocabularies_.own, query[query.size() - 1]};
}

int ByteDrafter::backlog(SequenceId sequence, std::span<const Token> context) const {
  const auto entry = sequences_.find(sequence);
  if (entry == sequences_.end() || entry->second.seen == 0) return static_cast<int>(context.size());
  // The tail's last token is new, and a root that stays in the tree needs no row.
  return model_.has_tree(sequence) ? 1 : model_.backlog(sequence, entry->second.settled) + 1;
}

int ByteDrafter::prefill(SequenceId sequence, std::span<const Token> context, int tokens) {
  Sequence& state = open(sequence, context);
  if (state.tree.root().is_scored && model_.backlog(sequence, state.settled) == 0) return 0;
  const int count = model_.prefill(sequence, state.settled, tokens);
  if (!model_.has_tree(sequence)) state.tree.clear();
  return count;
}

void ByteDrafter::choose_nodes(Sequence& state, const Query& query, std::vector<TextTree::Node*>& nodes) const {
  const TokenTable& own = vocabularies_.own;
  const std::string text = text_of(state, query);
  // A model was trained only on its tokenizer's own tokenization of each text, so that path comes first.
  TextTree::Node& usual = state.tree.insert(own.encode(text));
  if (usual.parent == nullptr || !usual.parent->is_scored) ask_with_ancestors(usual, nodes);
  if (text.size() > 1 && text.ends_with(' ')) {  // the last space of a run belongs to the next word
    std::vector<Token> before_word = own.encode(text + 'a');
    if (!before_word.empty()) before_word.pop_back();
    ask_with_ancestors(state.tree.insert(before_word), nodes);
  }
  const std::vector<TextTree::Branch> branches = respelling_at(query).possible(state.tree.branches(text, own));
  if (TextTree::Node* likeliest = TextTree::frontier(branches, own)) ask_with_ancestors(*likeliest, nodes);
}

std::vector<std::vector<Proposal>> ByteDrafter::propose(std::span<const Query> queries) {
  std::vector<TextTree::Node*> nodes;
  std::vector<Query> own_queries;
  for (const Query& query : queries) {
    Sequence& state = sequences_.at(query.sequence);
    choose_nodes(state, query, nodes);
    own_queries.resize(nodes.size(), {query.sequence, state.settled, {}});
  }
  std::vector<std::vector<Token>> paths(nodes.size());
  for (size_t row = 0; row < nodes.size(); ++row) own_queries[row].path = paths[row] = nodes[row]->path();
  if (!nodes.empty()) {
    const Logits logits = model_.logits_after(own_queries);
    for (int row = 0; row < logits.count(); ++row)
      TextTree::score(*nodes[row], most_likely(logits.best(row), Logits::kShortlist));
  }

  std::vector<std::vector<Proposal>> answers;
  for (const Query& query : queries) {
    Sequence& state = sequences_.at(query.sequence);
    const Respelling respelling = respelling_at(query);
    answers.push_back(
        respelling.proposals(respelling.possible(state.tree.branches(text_of(state, query), vocabularies_.own))));
  }
  return answers;
}

std::optional<std::vector<Proposal>> ByteDrafter::cached_proposals(const Query& query) {
  const auto entry = sequences_.find(query.sequence);
  if (entry == sequences_.end() || !entry->second.tree.root().is_scored) return std::nullopt;
  Sequence& state = entry->second;
  const std::string text = text_of(state, query);
  const std::vector<Token> usual = vocabularies_.own.encode(text);
  // Without the probability of the usual tokenization, a rare one would seem to be the only one.
  if (const TextTree::Node* parent = state.tree.insert(usual).parent; parent != nullptr && !parent->is_scored)
    return std::nullopt;
  const Respelling respelling = respelling_at(query);
  const std::vector<TextTree::Branch> branches = respelling.possible(state.tree.branches(text, vocabularies_.own));
  double unknown = branches.empty() ? 1 : 0;
  for (const auto& [node, rest, weight] : branches) unknown += rest.empty() && !node->is_scored ? weight : 0;
  return unknown > kMostUnknown ? std::nullopt : std::optional(respelling.proposals(branches));
}

// The target's `length` says nothing of the draft model's tokens, so `open` finds out how many still hold.
void ByteDrafter::fork(SequenceId from, SequenceId to, size_t /*length*/) {
  const auto source = sequences_.find(from);
  if (source == sequences_.end()) return;
  sequences_[to] = {.settled = source->second.settled};
  model_.fork(from, to, source->second.settled.size());
}

void ByteDrafter::release(SequenceId sequence) {
  model_.release(sequence);
  sequences_.erase(sequence);
}

}  // namespace hunch
