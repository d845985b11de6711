#include <fmt/format.h>

#include <charconv>

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// A JSON list, or numbers between spaces or commas.
std::vector<Token> parse_ids(std::string_view text) {
  constexpr std::string_view kSeparators = "[], \t\n";
  std::vector<Token> ids;
  for (size_t begin = 0; (begin = text.find_first_not_of(kSeparators)) != text.npos;) {
    const std::string_view word = text.substr(begin, text.find_first_of(kSeparators, begin) - begin);
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), ids.emplace_back());
    if (error != std::errc() || end != word.data() + word.size())
      fail(ErrorKind::invalid_argument, "--decode takes ids such as [1, 2, 3], and '{:.40}' is not one", word);
    text.remove_prefix(begin + word.size());
  }
  return ids;
}

// On one line, with every byte recognisable.
std::string quoted(std::string_view piece) {
  std::string shown = "'";
  while (!piece.empty()) {
    const auto [status, c, length] = utf8::decode(piece);
    if (const size_t index = std::u32string_view(U"\n\r\t\\'").find(c); index != piece.npos) {
      shown += {'\\', "nrt\\'"[index]};
    } else if (status != utf8::Decoded::Status::valid || c < 0x20 || (c >= 0x7f && c < 0xa0)) {
      for (const char byte : piece.substr(0, length)) shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    } else {
      shown += piece.substr(0, length);
    }
    piece.remove_prefix(length);
  }
  return shown + "'";
}

std::string roles_json(const Tokenizer& tokenizer) {
  std::string json = "{";
  for (const auto& [name, token] : tokenizer.roles())
    json += fmt::format("\"{}\": {}, ", name, token ? std::to_string(*token) : "null");
  return json + fmt::format("\"stop\": [{}]}}\n", fmt::join(tokenizer.stop_set(), ", "));
}

}  // namespace

int execute(const TokenizeCommand& command) {
  if (command.roles) {
    print_text(roles_json(open_tokenizer(command.model)));
    return 0;
  }
  const std::string input = command.text ? *command.text : read_prompt_bytes(command.file);
  const Tokenizer tokenizer = open_tokenizer(command.model);
  if (command.decode) {
    print_text(tokenizer.decode(parse_ids(decode_text(input, "the list of ids")), !command.no_parse_special));
    return 0;
  }
  const std::vector<Token> tokens = tokenizer.encode(input, {!command.no_bos, !command.no_parse_special});
  warn_of_doubled_bos(tokens, tokenizer.encode("", {!command.no_bos}));
  std::string lines;
  if (command.ids) {
    lines = fmt::format("[{}]\n", fmt::join(tokens, ", "));
  } else {
    for (const Token token : tokens) lines += fmt::format("{:6} -> {}\n", token, quoted(tokenizer.piece(token)));
  }
  print_text(lines);
  return 0;
}

}  // namespace hunch::cli
