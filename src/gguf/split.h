#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hunch::gguf {

// For a name or path like "m-00002-of-00003.gguf", those of all three parts in order. For any other, itself alone.
std::vector<std::string> split_parts(std::string_view name);

}  // namespace hunch::gguf
