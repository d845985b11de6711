#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

// llama.cpp's ids depend on two orders that the C++ standard leaves open. These are 64-bit libstdc++'s answers, on any
// standard library. Both functions give positions in their argument.
namespace hunch::text {

// As std::sort leaves items when it puts the longest first.
std::vector<int> sorted_longest_first(std::span<const size_t> lengths);

// std::hash<std::string>, which is MurmurHash64A.
uint64_t map_hash(std::string_view key);

// As std::unordered_map iterates after it reserved room for keys with these hashes, and took them one by one.
std::vector<int> map_order(std::span<const uint64_t> hashes);

}  // namespace hunch::text
