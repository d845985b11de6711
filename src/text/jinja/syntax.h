#pragma once

#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

// A parsed template. The parser bounds its depth, so it is safe to recurse over.
namespace hunch::text::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind {
    constant,     // none
    variable,     // none
    list,         // the items
    tuple,        // the items
    dict,         // key, value, key, value...
    attribute,    // the object; its attribute is `name`, and again `constant` as a string
    item,         // the object, the key
    slice,        // the object, start, stop, step
    call,         // the function, the arguments
    filter,       // the input, the arguments
    test,         // the input, the arguments
    sign,         // one, after one of `operators`
    logical_not,  // one
    logical_and,  // two
    logical_or,   // two
    binary,       // two, around one of `operators`
    comparison,   // a chain such as a < b < c, around `operators`
    conditional,  // the condition, the value if true, the value if false
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  std::string name;
  Value constant;
  std::vector<Operator> operators;
  std::vector<std::string> keywords;  // the names of the last arguments
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  // The comments list the expressions, and then the blocks. A target is a variable, an attribute or a tuple of targets.
  enum class Kind {
    output,         // the value
    choice,         // the conditions; a block for each, and perhaps one for `else`
    loop,           // the target, the items, perhaps a condition; the body, perhaps one for `else`
    assignment,     // the target, the value
    capture,        // the target; the body whose text it gets
    scope,          // none; the body
    break_loop,     // none
    continue_loop,  // none
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace hunch::text::jinja
