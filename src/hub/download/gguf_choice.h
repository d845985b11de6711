#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Choosing among the files of a GGUF repository by their names.
namespace hunch::hub {

// Repositories keep a model's drafters beside it, with the same tags. This is llama.cpp's order of preference.
inline constexpr auto kDrafterPrefixes = std::to_array<std::string_view>({"mtp-", "dspark-", "dflash-", "eagle3-"});
bool is_drafter_name(std::string_view name);

// Those of `names` that are a model, or the first part of one that has all of its parts.
std::vector<std::string> whole_models(const std::vector<std::string>& names);
// A tag with which `choose_gguf` takes that one: its last word, such as Q4_K_M, or else its whole name, as
// for any drafter.
std::string tag_for(const std::vector<std::string>& names, const std::string& file);

// The one of `names` that has `tag` as a whole word or as its whole name, in any case; the shortest of several. With no
// tag, a good one. A split model goes by its first part. Vision projectors and importance matrices are never chosen.
// `is_all` says that no better file can be had than those named.
std::optional<std::string> choose_gguf(const std::vector<std::string>& names, std::string_view tag, bool is_all);

// Throws the reason why `choose_gguf` found nothing, with the files that there are.
[[noreturn]] void fail_to_choose(const std::vector<std::string>& names, std::string_view tag,
                                 std::string_view repository);

}  // namespace hunch::hub
