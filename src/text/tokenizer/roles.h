#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// EOT ends a turn, EOM ends a message that awaits a tool's answer, and FIM is fill-in-the-middle.
enum class Role {
  bos,
  eos,
  eot,
  eom,
  unknown,
  separator,
  padding,
  mask,
  fim_prefix,
  fim_suffix,
  fim_middle,
  fim_pad,
  fim_repo,
  fim_separator,
};

struct RoleName {
  Role role;
  std::string_view name;
};

inline constexpr RoleName kRoleNames[] = {
    {Role::bos, "bos"},
    {Role::eos, "eos"},
    {Role::eot, "eot"},
    {Role::eom, "eom"},
    {Role::unknown, "unknown"},
    {Role::separator, "separator"},
    {Role::padding, "padding"},
    {Role::mask, "mask"},
    {Role::fim_prefix, "fim_pre"},
    {Role::fim_suffix, "fim_suf"},
    {Role::fim_middle, "fim_mid"},
    {Role::fim_pad, "fim_pad"},
    {Role::fim_repo, "fim_rep"},
    {Role::fim_separator, "fim_sep"},
};

// Which token plays each role, and which tokens end a reply. Immutable.
class Roles {
 public:
  // A tokenizer type's ids for when the file names none.
  struct Defaults {
    Token bos = -1;
    Token eos = -1;
    Token unknown = -1;
    std::string_view more_stops;  // spellings, separated by spaces
    Token separator = -1;
  };

  Roles() = default;
  // Takes the ids from the file, or else from well-known spellings. Many files give such markers the wrong type, so
  // this corrects their types in `vocabulary`.
  Roles(const gguf::Metadata& metadata, Defaults defaults, Vocabulary& vocabulary, std::vector<std::string>& warnings);

  std::optional<Token> token_for(Role role) const;
  bool ends_generation(Token token) const { return stop_set_.contains(token); }
  const std::set<Token>& stop_set() const { return stop_set_; }
  // Whether the token is plain text here, and a control token in llama.cpp.
  bool only_looks_like_marker(Token token) const { return lookalikes_.contains(token); }

 private:
  void read_ids(const gguf::Metadata& metadata, Defaults defaults, int vocabulary_size,
                std::vector<std::string>& warnings);
  void guess_missing_roles(Vocabulary& vocabulary);
  void build_stop_set(std::string_view more_stops, Vocabulary& vocabulary);
  void apply_family_exceptions(Vocabulary& vocabulary);
  void restore_plain_tokens(const std::map<Role, Token>& stated, std::span<const TokenType> stated_types,
                            Vocabulary& vocabulary);

  std::map<Role, Token> tokens_;
  std::set<Token> stop_set_;
  std::set<Token> lookalikes_;
};

}  // namespace hunch::text
