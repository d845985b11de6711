#include "speculate/drafters/text_tree.h"

#include <algorithm>

namespace hunch {
namespace {

using TextNode = TextTree::Node;

// The probability of a token outside the shortlist. It matters only beside other tokenizations of the same text.
constexpr float kUnlisted = 1e-3f;

auto find_child(TextNode& node, Token token) {
  return std::ranges::find_if(node.children, [&](const auto& child) { return child->token == token; });
}

TextNode& child_of(TextNode& node, Token token) {
  if (const auto known = find_child(node, token); known != node.children.end()) return **known;
  return *node.children.emplace_back(std::make_unique<TextNode>(TextNode{token, kUnlisted, &node}));
}

void collect_branches(TextNode& node, std::string_view text, double weight, const TokenTable& table,
                      std::vector<TextTree::Branch>& branches) {
  if (text.empty()) return branches.push_back({&node, {}, weight});
  for (const auto& child : node.children) {
    const std::string_view piece = table.piece(child->token);
    if (piece.empty()) continue;
    if (text.starts_with(piece)) {
      collect_branches(*child, text.substr(piece.size()), weight * child->probability, table, branches);
    } else if (piece.starts_with(text)) {
      branches.push_back({child.get(), piece.substr(text.size()), weight * child->probability});
    }
  }
}

void find_frontier(TextNode& node, double weight, const TokenTable& table, TextTree::Branch& best) {
  if (weight <= best.weight) return;
  if (!node.is_scored) {
    best = {&node, {}, weight};
    return;
  }
  for (const auto& child : node.children) {
    if (!table.piece(child->token).empty()) find_frontier(*child, weight * child->probability, table, best);
  }
}

}  // namespace

std::vector<Token> TextTree::Node::path() const {
  std::vector<Token> tokens;
  for (const Node* node = this; node->parent != nullptr; node = node->parent) tokens.push_back(node->token);
  std::ranges::reverse(tokens);
  return tokens;
}

void TextTree::advance(std::span<const Token> path) {
  Node& node = insert(path);
  if (!node.is_scored) return clear();
  std::unique_ptr<Node> kept = std::move(*find_child(*node.parent, node.token));
  kept->parent = nullptr;
  root_ = std::move(kept);
}

TextTree::Node& TextTree::insert(std::span<const Token> path) {
  Node* node = root_.get();
  for (const Token token : path) node = &child_of(*node, token);
  return *node;
}

void TextTree::score(Node& node, std::span<const Likely> likely) {
  node.is_scored = true;
  for (const auto& [token, probability] : likely) child_of(node, token).probability = probability;
}

std::vector<TextTree::Branch> TextTree::branches(std::string_view text, const TokenTable& table) {
  std::vector<Branch> found;
  collect_branches(*root_, text, 1, table, found);
  return found;
}

TextTree::Node* TextTree::frontier(std::span<const Branch> branches, const TokenTable& table) {
  Branch best{nullptr, {}, 0};
  for (const Branch& branch : branches) find_frontier(*branch.node, branch.weight, table, best);
  return best.node;
}

}  // namespace hunch
