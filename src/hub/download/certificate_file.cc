#include "hub/download/certificate_file.h"

#include <curl/curl.h>

#include <vector>

#include "base/modules.h"

namespace hunch::hub {

std::filesystem::path find_certificates() {
  const char* built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (built_in == nullptr) return {};  // it asks the system
  std::vector<std::filesystem::path> files = {
      built_in,
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, Gentoo, NixOS
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
      "/etc/pki/tls/certs/ca-bundle.crt",                   // their older name
      "/etc/ssl/ca-bundle.pem",                             // SUSE
      "/etc/ssl/cert.pem",                                  // Alpine
  };
  for (const std::filesystem::path& folder : module_folders()) files.push_back(folder / "mozilla-certificates.pem");
  for (const std::filesystem::path& file : files) {
    if (std::error_code error; file_size(file, error) > 0 && !error) return file == built_in ? "" : file;
  }
  return {};
}

}  // namespace hunch::hub
