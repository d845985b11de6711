#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "grammar/schema/keywords.h"

namespace hunch::grammar {

// A value must have at least one of these.
using Shapes = std::vector<std::shared_ptr<const Shape>>;

// Multiplies out references, allOf, anyOf and oneOf, until a schema is a choice among shapes.
class Resolver {
 public:
  // The branches of a oneOf, which was treated as anyOf. That is right only if they turn out to be disjoint.
  struct Exclusion {
    SchemaId schema;
    std::vector<Shapes> branches;
    std::vector<Shapes> narrowed;  // what stands in for them, if anything
  };

  // In each oneOf of `to_narrow`, a branch leaves out a property that each other branch requires.
  Resolver(Document& document, Terms& terms, std::set<SchemaId> to_narrow = {})
      : document_(document), terms_(terms), to_narrow_(std::move(to_narrow)) {}

  // The result lasts as long as the resolver.
  const Shapes& shapes(const Conjunction& schemas);
  // Those found since the last call.
  std::vector<Exclusion> take_exclusions() { return std::exchange(exclusions_, {}); }

  Terms& terms() { return terms_; }

 private:
  const Shapes& shapes_of(SchemaId id);
  Shapes exclusive_shapes(SchemaId id, const Keywords& keywords, const Shapes& common);
  Shapes narrowed(const std::vector<Shapes>& branches, size_t index);
  Shapes product(const Shapes& first, const Shapes& second);
  void append(Shapes& shapes, const Shapes& more);

  Document& document_;
  Terms& terms_;
  std::set<SchemaId> to_narrow_;
  std::map<Conjunction, Shapes> known_;
  std::set<SchemaId> open_;  // the schemas that are being resolved
  std::vector<Exclusion> exclusions_;
};

}  // namespace hunch::grammar
