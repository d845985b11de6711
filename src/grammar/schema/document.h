#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ordered_json.h"
#include "grammar/limits.h"

namespace hunch::grammar {

// Keys keep their order, which is the order in which properties are written.
using Json = OrderedJson;

// A value within a Document.
using SchemaId = uint32_t;

// The JSON of a schema. Its parts are numbered as they are reached, and know their places, for errors.
class Document {
 public:
  Document(std::string_view text, CompileBudget& budget);
  ~Document();

  const Json& operator[](SchemaId id) const { return *parts_[id].value; }
  // `value` must be the member or item `step` of `parent`.
  SchemaId child(SchemaId parent, std::string_view step, const Json& value);
  // Throws if the JSON pointer leads nowhere.
  SchemaId at_pointer(std::string_view pointer);
  SchemaId at_reference(std::string_view reference);

  std::string place(SchemaId id) const;  // such as #/properties/age
  [[noreturn]] void refuse(SchemaId id, std::string_view keyword, std::string_view problem) const;

 private:
  struct Part {
    const Json* value;
    SchemaId parent;
    std::string step;
  };

  CompileBudget& budget_;
  std::unique_ptr<const Json> root_;
  std::vector<Part> parts_;
  std::unordered_map<const Json*, SchemaId> ids_;
};

long double number_of(const Json& number);
// Equality as schemas mean it: the order of keys does not matter.
bool same_value(const Json& a, const Json& b, CompileBudget& budget);

}  // namespace hunch::grammar
