// hunch's side of bench/tokenizer_vs_llama.py.
//
//   tokenizer_probe VOCABULARY.gguf            answers the texts on standard input
//   tokenizer_probe VOCABULARY.gguf TEXT_FILE  prints the milliseconds to load and to encode, and the number of ids
//
// A Hugging Face folder may take the place of the GGUF file.
//
// A text is its length in 4 bytes, a byte of flags (1 add_special, 2 parse_special), and its bytes. Its answer is a
// line of its ids and their decoding in hex. A first line has the roles, and a second the stop set.

#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "base/file.h"
#include "base/stopwatch.h"
#include "gguf/reader.h"
#include "hub/convert/tokenizer.h"
#include "text/tokenizer/tokenizer.h"

namespace {

using namespace hunch;
using text::Role;

void print_roles(const text::Tokenizer& tokenizer) {
  std::vector<Token> roles;
  for (const Role role : {Role::bos, Role::eos, Role::eot, Role::separator, Role::padding, Role::mask, Role::fim_prefix,
                          Role::fim_suffix, Role::fim_middle, Role::fim_pad, Role::fim_repo, Role::fim_separator})
    roles.push_back(tokenizer.token_for(role).value_or(-1));
  fmt::print("{}\n{}\n", fmt::join(roles, " "), fmt::join(tokenizer.stop_set(), " "));
}

void answer_texts(const text::Tokenizer& tokenizer) {
  for (uint32_t size = 0; std::cin.read(reinterpret_cast<char*>(&size), sizeof size);) {
    const int flags = std::cin.get();
    std::string text(size, '\0');
    std::cin.read(text.data(), size);
    const std::vector<Token> tokens = tokenizer.encode(text, {(flags & 1) != 0, (flags & 2) != 0});
    const std::string decoded = tokenizer.decode(tokens, (flags & 2) != 0);
    fmt::print("{}|{:02x}\n", fmt::join(tokens, " "),
               fmt::join(std::vector<uint8_t>(decoded.begin(), decoded.end()), ""));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: tokenizer_probe VOCABULARY [TEXT_FILE]");
  const Stopwatch loading;
  const text::Tokenizer tokenizer(std::filesystem::is_directory(argv[1]) ? hub::read_tokenizer(argv[1])
                                                                         : gguf::Reader(argv[1]).metadata());
  const double load_milliseconds = loading.milliseconds();
  if (argc == 2) {
    print_roles(tokenizer);
    answer_texts(tokenizer);
    return 0;
  }
  const std::string text = read_file(argv[2], 1 << 30);
  const Stopwatch encoding;
  const size_t count = tokenizer.encode(text, {.add_special = false}).size();
  fmt::print("{} {} {}\n", load_milliseconds, encoding.milliseconds(), count);
} catch (const std::exception& error) {
  fmt::print(stderr, "tokenizer_probe: {}\n", error.what());
  return 1;
}
