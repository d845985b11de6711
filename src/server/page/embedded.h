#pragma once

#include <span>
#include <string_view>

namespace hunch::server {

struct EmbeddedFile {
  std::string_view name;
  std::string_view bytes;
};

// The files of web/. embed.cmake writes the definition.
std::span<const EmbeddedFile> embedded_files();

}  // namespace hunch::server
