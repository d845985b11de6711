#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Choosing among the files of a GGUF repository by their names.
namespace hunch::hub {

// The one of `names` that has `tag` as a whole word or as its whole name, in any case; the shortest of several. With no
// tag, a good one. A split model goes by its first part. Vision projectors and importance matrices are never chosen.
// `is_all` says that no better file can be had than those named.
std::optional<std::string> choose_gguf(const std::vector<std::string>& names, std::string_view tag, bool is_all);

// Throws the reason why `choose_gguf` found nothing, with the files that there are.
[[noreturn]] void fail_to_choose(const std::vector<std::string>& names, std::string_view tag,
                                 std::string_view repository);

}  // namespace hunch::hub
