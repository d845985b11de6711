#pragma once

#include <optional>
#include <string_view>

#include "server/http/exchange.h"

namespace hunch::server {

// The embedded file of the web page at this path, with its headers, if there is one.
std::optional<HttpResponse> page_file(std::string_view path);

}  // namespace hunch::server
