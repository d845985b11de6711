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
    constant,         // none
    variable,         // none; it is `name`, and again `constant` as a string
    list,             // the items
    tuple,            // the items
    dict,             // key, value, key, value...
    attribute,        // the object; its attribute is `name`, and again `constant` as a string
    item,             // the object, the key
    slice,            // the object, start, stop, step
    call,             // the function, the arguments
    filter,           // the input, the arguments
    test,             // the input, the arguments
    keyword,          // the value of the argument that `constant` names
    spread_items,     // the argument after *
    spread_keywords,  // the argument after **
    sign,             // one, after one of `operators`
    logical_not,      // one
    logical_and,      // two
    logical_or,       // two
    binary,           // two, around one of `operators`
    comparison,       // a chain such as a < b < c, around `operators`
    conditional,      // the condition, the value if true, the value if false
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  std::string name;
  Value constant;
  std::vector<Operator> operators;
};

// The variable through which a block's filters read its text. No template can spell it.
inline constexpr std::string_view kCapturedText = "the block's text";

struct Parameter {
  Value name;
  Expression fallback;  // the undefined constant if there is none
};

struct Signature {
  std::vector<Parameter> parameters;
  // A macro takes these only if its body mentions them.
  bool reads_varargs = false;
  bool reads_kwargs = false;
  bool reads_caller = false;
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
    discard,        // the value
    capture,        // filters on kCapturedText, and a target unless the result is printed; the body
    with,           // target, value, target, value...; the body
    macro,          // none; the body
    call,           // the call; the body that it gets as `caller`
    break_loop,     // none
    continue_loop,  // none
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::string name;        // of a macro
  Signature signature;     // of a macro or a call
  bool recursive = false;  // of a loop
};

}  // namespace hunch::text::jinja
