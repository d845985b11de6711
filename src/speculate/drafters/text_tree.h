#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "speculate/drafters/distribution.h"
#include "speculate/token_table.h"

namespace hunch {

// A draft model's distributions after some paths of its own tokens, looked up by the bytes that the paths spell. A text
// may end inside one of its tokens, so several paths can continue one text.
class TextTree {
 public:
  struct Node {
    Token token = -1;
    float probability = 0;  // given its parent
    Node* parent = nullptr;
    bool is_asked = false;   // it is in the draft model's cache, or in the pass that is being put together
    bool is_scored = false;  // `children` has its likeliest tokens
    std::vector<std::unique_ptr<Node>> children;

    std::vector<Token> path() const;
  };

  // A path whose last token reaches the end of a text, or goes on beyond it by `rest`.
  struct Branch {
    Node* node;
    std::string_view rest;
    double weight;
  };

  Node& root() { return *root_; }
  void clear() { root_ = std::make_unique<Node>(); }
  // Makes the end of `path` the root. If that was never scored, the tree is empty.
  void advance(std::span<const Token> path);
  // The node at the end of `path`, which is made if the draft model thought it unlikely.
  Node& insert(std::span<const Token> path);
  static void score(Node& node, std::span<const Likely> likely);

  // All known ways to spell `text` from the root, each with its probability.
  std::vector<Branch> branches(std::string_view text, const TokenTable& table);
  // The likeliest node in or below the branches that has not been scored, or null.
  static Node* frontier(std::span<const Branch> branches, const TokenTable& table);

 private:
  std::unique_ptr<Node> root_ = std::make_unique<Node>();
};

}  // namespace hunch
