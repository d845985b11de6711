#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "grammar/token_index.h"

namespace hunch::grammar {

using Texts = std::vector<std::string>;

// Token B is the byte B. Then come the end token, a control token, and longer pieces, some with partial characters.
inline constexpr Token kEnd = 256;
inline constexpr Token kControl = 257;
const Texts& test_pieces();
const TokenIndex& test_index();

// Byte by byte. Null if the text is forbidden.
std::shared_ptr<const Constraint> after_text(std::shared_ptr<const Constraint> place, std::string_view text);
std::vector<Token> allowed_tokens(const Constraint& place);
// A random reply under the masks, unless it runs on for too long. Fails the test at a place where nothing is allowed.
std::optional<std::string> random_reply(std::shared_ptr<const Constraint> place, std::mt19937& random,
                                        const std::function<void(const Constraint&)>& at_each_place = {});

void expect_language(const Grammar& grammar, const Texts& matching, const Texts& others);
// The message of the hunch::Error that `action` throws.
std::string error_of(const std::function<void()>& action);
std::string repeated(std::string_view text, size_t times);

}  // namespace hunch::grammar
