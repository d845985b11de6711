// Macros, and the bodies of call blocks, which are macros without a name.

#include <algorithm>

#include "text/jinja/evaluator.h"

namespace hunch::text::jinja {

class Evaluator::Macro : public Object {
 public:
  Macro(Evaluator& evaluator, const Statement& definition)
      : evaluator_(evaluator), definition_(definition), home_(evaluator.scope_) {}

  Value attribute(std::string_view name) override { return name == "name" ? Value::string(definition_.name) : Value(); }
  Value call(const Arguments& arguments) override { return evaluator_.call_macro(definition_, home_, arguments); }

 private:
  Evaluator& evaluator_;
  const Statement& definition_;
  std::shared_ptr<Scope> home_;
};

Value Evaluator::make_macro(const Statement& definition) {
  Sandbox::keep(scope_);  // the scope and the macro will hold each other
  return Value(make_metered<Macro>(*this, definition));
}

// The body sees the variables of the place where it was defined, as they are now.
Value Evaluator::call_macro(const Statement& definition, const std::shared_ptr<Scope>& home,
                            const Arguments& arguments) {
  const Level level(*this, line_);
  const Inside inside(*this, home);
  bind_parameters(definition, arguments);
  Text out;
  run(definition.blocks[0], out);
  return Value(std::move(out));
}

void Evaluator::bind_parameters(const Statement& definition, const Arguments& arguments) {
  const Signature& signature = definition.signature;
  const Items& positional = arguments.positional;
  const size_t count = signature.parameters.size();
  Dict spare_keywords = arguments.keywords;
  const auto take_keyword = [&](const Value& name) {
    const Value* found = spare_keywords.find(name);
    Value value = found ? *found : Value();
    spare_keywords.erase(name);
    return value;
  };
  if (signature.reads_caller) scope_->set("caller", {});
  for (size_t i = 0; i < count; ++i) {
    const Value& name = signature.parameters[i].name;
    Sandbox::spend(1);
    scope_->set(name.as_string(), i < positional.size() ? positional[i] : take_keyword(name));
  }
  if (signature.reads_caller) {
    if (Value caller = take_keyword(Value::string("caller")); caller.is_defined())
      scope_->set("caller", std::move(caller));
  }

  if (signature.reads_varargs) {
    scope_->set("varargs",
                Value::tuple(Items(positional.begin() + std::min(count, positional.size()), positional.end())));
  } else if (positional.size() > count) {
    reject("the macro '{}' takes at most {} arguments", definition.name, count);
  }
  if (signature.reads_kwargs) {
    scope_->set("kwargs", Value::dict(std::move(spare_keywords)));
  } else if (spare_keywords.size() > 0) {
    reject("the macro '{}' got the unexpected argument '{}'", definition.name,
           spare_keywords.begin()->first.as_string());
  }

  for (size_t i = positional.size(); i < count; ++i) {
    const auto& [name, fallback] = signature.parameters[i];
    if (!arguments.keywords.find(name)) scope_->set(name.as_string(), evaluate(fallback));
  }
}

}  // namespace hunch::text::jinja
