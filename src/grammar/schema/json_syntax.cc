#include "grammar/schema/json_syntax.h"

#include <nlohmann/json.hpp>

#include "grammar/automaton.h"

namespace hunch::grammar {
namespace {

constexpr uint32_t kMaxIndent = 64;

// Texts after which the first `quote` is the one that is appended.
Term closable_texts(Terms& terms, std::string_view quote) {
  std::vector<Term> spoilt{terms.containing(quote)};
  for (size_t shift = 1; shift < quote.size(); ++shift) {
    if (quote.starts_with(quote.substr(shift)))
      spoilt.push_back(terms.then(kAnyText, terms.literal(quote.substr(0, shift))));
  }
  return terms.all_but(terms.any_of(spoilt));
}

// From a string, a boolean or null in JSON. A number stays as it is.
std::string as_python(const std::string& json) {
  if (!json.starts_with('"'))
    return json == "true" ? "True" : json == "false" ? "False" : json == "null" ? "None" : json;
  std::string text = "'";
  for (const char byte : std::string_view(json).substr(1, json.size() - 2)) {
    if (byte == '"') text.pop_back();  // its backslash
    if (byte == '\'') text += '\\';
    text += byte;
  }
  return text + '\'';
}

}  // namespace

JsonSyntax::JsonSyntax(const JsonStyle& style, Builder& builder, Terms& terms)
    : raw_quote_(style.raw_quote),
      raw_opening_(style.raw_opening.empty() ? style.raw_quote : style.raw_opening),
      allows_python_(style.allows_python),
      builder_(builder),
      terms_(terms) {
  if (is_dialect()) {
    raw_texts_ = closable_texts(terms, raw_quote_);
    return;
  }
  const NodeId indent = builder.repeat(builder.chars(CharSet::of(" \t"), kReturn), {0, kMaxIndent}, kReturn);
  const NodeId new_line = builder.literal("\n", indent);
  space_ = builder.either(kReturn, builder.either(builder.literal(" ", kReturn), new_line));
}

NodeId JsonSyntax::empty(std::string_view brackets, NodeId next) {
  return open(brackets.substr(0, 1), builder_.literal(brackets.substr(1), next));
}

NodeId JsonSyntax::key(std::string_view name, NodeId next) {
  next = builder_.literal(":", space(next));
  if (allows_python_) return builder_.any_literal(spellings(name), next);
  return builder_.literal(is_dialect() ? name : Json(name).dump(), next);
}

std::vector<std::string> JsonSyntax::spellings(const Json& scalar) const {
  std::vector<std::string> texts = {scalar.dump()};
  if (allows_python_ && !scalar.is_number()) texts.push_back(as_python(texts[0]));
  return texts;
}

NodeId JsonSyntax::word(std::string_view json, NodeId next) {
  const NodeId usual = builder_.literal(json, next);
  return allows_python_ ? builder_.either(usual, builder_.literal(as_python(std::string(json)), next)) : usual;
}

NodeId JsonSyntax::key(Term names, NodeId next) {
  next = builder_.literal(":", space(next));
  if (!is_dialect()) return string(names, {}, next);
  const CharSet in_key = CharSet('!', kLastCharacter) - CharSet::of(":,{}[]<>\"");
  const Term bare = terms_.repeat(terms_.chars(in_key), {1, kUnbounded});
  return add_automaton(builder_, terms_, terms_.all_of({names, bare, raw_texts_}), next);
}

NodeId JsonSyntax::string(Term texts, Count length, NodeId next) {
  const auto [found, is_new] = strings_.try_emplace({texts, length.min, length.max});
  if (is_new) found->second = string_rule(texts, length, '"');
  if (is_new && allows_python_) found->second = builder_.either(found->second, string_rule(texts, length, '\''));
  return builder_.call(found->second, next);
}

NodeId JsonSyntax::string_rule(Term texts, Count length, char quote) {
  const std::string opening = is_dialect() ? raw_opening_ : std::string(1, quote);
  const NodeId end = builder_.literal(is_dialect() ? raw_quote_ : opening, kReturn);
  texts = terms_.all_of({texts, raw_texts_});
  if (const std::optional<Terms::Run> run = terms_.as_run(texts))
    return builder_.literal(opening, builder_.repeat(character_rule(run->chars, quote), run->count & length, end));

  const auto spell = [&](const CharSet& set, NodeId next) { return builder_.call(character_rule(set, quote), next); };
  texts = terms_.all_of({texts, terms_.of_length({length.min, kUnbounded})});
  return builder_.literal(opening, add_automaton(builder_, terms_, texts, end, spell, length.max));
}

NodeId JsonSyntax::character_rule(const CharSet& set, char quote) {
  const auto [found, is_new] = characters_.try_emplace({set, quote});
  if (!is_new) return found->second;
  if (is_dialect()) return found->second = builder_.chars(set, kReturn);
  const CharSet controls = CharSet(0, 0x1f) - CharSet::of(allows_python_ ? "\n\t" : "");
  const NodeId plain = builder_.chars(set - controls - CharSet::of(std::string{quote, '\\'}), kReturn);
  return found->second = builder_.either(plain, builder_.literal("\\", escapes(set)));
}

// What may follow a backslash. Where only some characters may come, those that need no escape get none.
NodeId JsonSyntax::escapes(const CharSet& set) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt";
  std::string letters;
  for (size_t i = 0; i < kEscaped.size(); ++i) {
    if (set.contains(kEscaped[i])) letters += kLetters[i];
  }
  if (allows_python_ && set.contains('\'')) letters += '\'';
  if (set == CharSet::all()) {
    const NodeId unicode = unicode_escapes();
    return builder_.either(builder_.chars(CharSet::of(letters + '/'), kReturn), unicode);
  }
  NodeId any = builder_.chars(CharSet::of(letters), kReturn);
  for (const int row : {0, 1}) {
    std::string digits;
    for (int column = 0; column < 16; ++column) {
      if (set.contains(16 * row + column)) digits += fmt::format("{0:x}{0:X}", column);
    }
    any = builder_.either(any, builder_.literal(row ? "u001" : "u000", builder_.chars(CharSet::of(digits), kReturn)));
  }
  return any;
}

// Surrogates come only in pairs, so that the string decodes to valid text.
NodeId JsonSyntax::unicode_escapes() {
  const CharSet hex = CharSet::of("0123456789abcdefABCDEF"), d = CharSet::of("dD");
  const auto unit = [&](const CharSet& first, const CharSet& second, NodeId next) {
    for (const CharSet* digit : {&hex, &hex, &second, &first}) next = builder_.chars(*digit, next);
    return next;
  };
  const NodeId low_surrogate = builder_.literal("\\u", unit(d, CharSet::of("cdefCDEF"), kReturn));
  NodeId any = unit(d, CharSet::of("89abAB"), low_surrogate);
  any = builder_.either(any, unit(d, CharSet('0', '7'), kReturn));
  any = builder_.either(any, unit(hex - d, hex, kReturn));
  return builder_.literal("u", any);
}

NodeId JsonSyntax::number(Term texts, NodeId next) {
  const auto [found, is_new] = numbers_.try_emplace(texts);
  if (is_new) found->second = add_automaton(builder_, terms_, texts, kReturn);
  return builder_.call(found->second, next);
}

NodeId JsonSyntax::constants(const std::vector<const Json*>& values, NodeId next) {
  NodeId any = kDead;
  std::vector<std::string> texts;
  for (const Json* value : values) {
    if (value->is_structured()) {
      any = builder_.either(any, structured_constant(*value, next));
    } else if (!value->is_string() || !is_dialect()) {
      for (std::string& text : spellings(*value)) texts.push_back(std::move(text));
    } else if (const auto& text = value->get_ref<const std::string&>(); terms_.matches(raw_texts_, text)) {
      texts.push_back(fmt::format("{}{}{}", raw_opening_, text, raw_quote_));
    }
  }
  for (const std::string& text : texts) terms_.budget().spend(text.size());
  return builder_.either(any, builder_.any_literal(std::move(texts), next));
}

NodeId JsonSyntax::structured_constant(const Json& value, NodeId next) {
  const std::string_view brackets = value.is_array() ? "[]" : "{}";
  if (value.empty()) return empty(brackets, next);
  next = close(brackets.substr(1), next);
  for (auto member = value.end(); member != value.begin();) {
    if (member-- != value.end()) next = comma(next);
    next = constants({&*member}, next);
    if (value.is_object()) next = key(member.key(), next);
  }
  return open(brackets.substr(0, 1), next);
}

}  // namespace hunch::grammar
