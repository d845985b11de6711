#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/value.h"

namespace hunch::text::jinja {

// The variables of one block. Names are views, and must outlive the scope.
class Scope : public Holder {
 public:
  explicit Scope(std::shared_ptr<Scope> parent) : parent_(std::move(parent)) {}

  // Also looks in the enclosing scopes. The pointer lasts until the next change.
  const Value* find(std::string_view name) {
    for (Scope* scope = this; scope; scope = scope->parent_.get()) {
      if (const Value* value = scope->find_here(name)) return value;
    }
    return nullptr;
  }

  void set(std::string_view name, Value value) {
    if (Value* existing = find_here(name)) {
      *existing = std::move(value);
    } else {
      variables_.emplace_back(name, std::move(value));
    }
  }

  void drop_contents() override { variables_.clear(); }

 private:
  Value* find_here(std::string_view name) {
    Sandbox::spend((2 + variables_.size()) * (1 + name.size() / 32) / 8);
    for (auto& [key, value] : variables_) {
      if (key == name) return &value;
    }
    return nullptr;
  }

  std::shared_ptr<Scope> parent_;
  MeteredVector<std::pair<std::string_view, Value>> variables_;
};

}  // namespace hunch::text::jinja
