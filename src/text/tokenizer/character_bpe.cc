#include "base/utf8.h"
#include "text/tokenizer/character_model.h"
#include "text/tokenizer/merges.h"

namespace hunch::text {
namespace {

class CharacterBpe final : public CharacterModel {
 public:
  CharacterBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary, bool whole_line_ends)
      : CharacterModel(vocabulary),
        merges_(metadata, vocabulary),
        whole_line_ends_(whole_line_ends),
        marks_start_(marks_start_of_text(metadata)) {
    for (size_t i = 0; i < merges_.non_tokens().size(); ++i) allow(merges_.non_tokens()[i]);
  }

  void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    std::string text = spelled(fragment.text);
    if (marks_start_ && fragment.starts_text && !text.starts_with(kSpace)) text.insert(0, kSpace);
    Run run{vocabulary, tokens, WordCache(text.size(), tokens)};
    for (std::string_view rest = text; !rest.empty();) {
      const bool is_line_end = rest[0] == '\n';
      const std::string_view part = rest.substr(0, is_line_end ? rest.find_first_not_of('\n') : rest.find('\n'));
      if (const auto token = is_line_end && whole_line_ends_ ? vocabulary.find(part) : std::nullopt) {
        tokens.push_back(*token);
      } else {
        encode_text(part, run);
      }
      rest.remove_prefix(part.size());
    }
  }

 private:
  static std::string spelled(std::string_view fragment) {
    std::string text;
    while (!fragment.empty()) {
      if (fragment[0] == ' ') {
        text += kSpace;
        fragment.remove_prefix(1);
      } else {
        utf8::append(text, take_code_point(fragment));
      }
    }
    return text;
  }

  Symbol non_token_symbol(std::string_view character) const override { return merges_.non_token_symbol(character); }

  void merge(std::string_view /*word*/, Run& run) const override {
    run.merger.merge(run.symbols, [&](int left, int right, int /*end*/) {
      return merges_.find(run.symbols[left], run.symbols[right]);
    });
  }

  void emit_unnamed(char /*byte*/, Run& /*run*/) const override {}  // llama.cpp drops it

  MergeTable merges_;
  bool whole_line_ends_;
  bool marks_start_;
};

}  // namespace

bool marks_start_of_text(const gguf::Metadata& metadata) {
  constexpr std::string_view kKey = "tokenizer.ggml.metaspace.prepend_scheme";
  const std::string_view scheme = metadata.string(kKey).value_or("never");
  if (scheme != "never" && scheme != "first")
    fail(ErrorKind::unsupported, "{} is '{:.40}', which is not supported with BPE", kKey, scheme);
  return scheme == "first";
}

std::unique_ptr<const SubwordModel> load_character_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                       bool whole_line_ends) {
  return std::make_unique<CharacterBpe>(metadata, vocabulary, whole_line_ends);
}

}  // namespace hunch::text
