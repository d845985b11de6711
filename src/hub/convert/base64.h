#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hunch::hub {

// Nothing unless `text` is padded Base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace hunch::hub
