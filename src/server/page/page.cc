#include "server/page/page.h"

#include <string>

#include "server/page/embedded.h"

namespace hunch::server {
namespace {

// The page may load its own files and call its own server, and nothing else. A blob: address is one that the page
// itself made, for a user's image. Trusted Types with no policy make the browser refuse to parse any string as markup,
// so a mistake in the page still could not run a model's output.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

constexpr std::string_view kFolder = "/page/";

const char* content_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "application/octet-stream";
}

bool is_at(const EmbeddedFile& file, std::string_view path) {
  // Its links are relative, so that it works behind a proxy's prefix, and they hold only at the top.
  if (file.name == "index.html") return path == "/" || path == "/index.html";
  return path.starts_with(kFolder) && path.substr(kFolder.size()) == file.name;
}

}  // namespace

std::optional<HttpResponse> page_file(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (!is_at(file, path)) continue;
    return HttpResponse{
        .content_type = content_type(file.name),
        .body = std::string(file.bytes),
        .headers = {{"Content-Security-Policy", kContentSecurityPolicy},
                    {"X-Content-Type-Options", "nosniff"},
                    {"X-Frame-Options", "DENY"},
                    {"Referrer-Policy", "no-referrer"},
                    {"X-DNS-Prefetch-Control", "off"},  // or a link in a reply could leak text without a click
                    {"Cross-Origin-Resource-Policy", "same-origin"},
                    {"Cache-Control", "no-cache"}},  // another version of the program may have this address tomorrow
    };
  }
  return std::nullopt;
}

}  // namespace hunch::server
