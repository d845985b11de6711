#include "base/os/certificates.h"

#include <fmt/core.h>

#include "base/os/windows/win32.h"

// These need windows.h first.
#define SECURITY_WIN32
#include <schannel.h>
#include <security.h>
#include <wincrypt.h>

namespace hunch::os {

std::string distrust_of_schannel_peer(void* context, const std::string& host) {
  PCCERT_CONTEXT peer = nullptr;
  if (context == nullptr ||
      QueryContextAttributesW(static_cast<CtxtHandle*>(context), SECPKG_ATTR_REMOTE_CERT_CONTEXT, &peer) != SEC_E_OK)
    return "the server has shown no certificate";
  const std::unique_ptr<const CERT_CONTEXT, decltype(&CertFreeCertificateContext)> certificate(
      peer, CertFreeCertificateContext);

  std::string purpose = szOID_PKIX_KP_SERVER_AUTH;
  char* purposes = purpose.data();
  CERT_CHAIN_PARA wanted{.cbSize = sizeof(CERT_CHAIN_PARA), .RequestedUsage = {USAGE_MATCH_TYPE_AND, {1, &purposes}}};
  PCCERT_CHAIN_CONTEXT found = nullptr;
  if (CertGetCertificateChain(nullptr, peer, nullptr, peer->hCertStore, &wanted, 0, nullptr, &found) == FALSE)
    return "the server's certificate cannot be checked";
  const std::unique_ptr<const CERT_CHAIN_CONTEXT, decltype(&CertFreeCertificateChain)> chain(found,
                                                                                             CertFreeCertificateChain);

  std::wstring name = to_utf16(host);
  SSL_EXTRA_CERT_CHAIN_POLICY_PARA server{};
  server.cbSize = sizeof server;
  server.dwAuthType = AUTHTYPE_SERVER;
  server.pwszServerName = name.data();
  CERT_CHAIN_POLICY_PARA policy{.cbSize = sizeof(CERT_CHAIN_POLICY_PARA), .pvExtraPolicyPara = &server};
  CERT_CHAIN_POLICY_STATUS status{.cbSize = sizeof(CERT_CHAIN_POLICY_STATUS)};
  if (CertVerifyCertificateChainPolicy(CERT_CHAIN_POLICY_SSL, found, &policy, &status) != FALSE && status.dwError == 0)
    return "";
  return fmt::format("Windows does not trust the certificate of {} (error {:#x})", host, status.dwError);
}

}  // namespace hunch::os
