#include "distributed/ring/identity.h"

#include <fmt/format.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text_file.h"

namespace hunch::ring {
namespace {

constexpr std::string_view kMagic = "hunch stage identity ";
constexpr std::string_view kVersion = "1";
constexpr size_t kMaxIdentityBytes = 64 << 10;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

void expect_success(bool succeeded) {
  if (!succeeded) fail(ErrorKind::io, "cannot make a key and a certificate: OpenSSL's error {:x}", ERR_get_error());
}

template <class Write>
std::string pem_from(Write write) {
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  expect_success(out && write(out.get()) == 1);
  char* text = nullptr;
  const long size = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<size_t>(size)};
}

// The first item in `text` of the kind that `read` parses. Without a callback, OpenSSL would ask the terminal for a
// password.
template <class Owner, class Read>
Owner read_pem(std::string_view text, Read read, typename Owner::deleter_type free) {
  const Bio in(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Owner item(in ? read(in.get(), nullptr, no_password, nullptr) : nullptr, free);
  ERR_clear_error();
  return item;
}

Identity identity_of(std::string secret, const Key& key, const Certificate& certificate) {
  return {std::move(secret), pem_from([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          pem_from([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); })};
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(0, line.find_last_not_of(" \t") + 1);
}

Identity read_identity(const std::filesystem::path& file) {
  const std::string text = decode_text(read_file(file, kMaxIdentityBytes), file.string());
  std::string_view rest = text;
  const std::string_view title = take_line(rest);
  if (!title.starts_with(kMagic)) fail(ErrorKind::bad_file, "{} is not a stage's identity file", file.string());
  if (title.substr(kMagic.size()) != kVersion)
    fail(ErrorKind::unsupported, "{} is an identity file from another version of hunch", file.string());
  const std::string_view secret = take_line(rest);
  const auto key = read_pem<Key>(rest, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const auto certificate = read_pem<Certificate>(rest, PEM_read_bio_X509, X509_free);
  if (!is_hexadecimal(secret, kKeyDigits) || !key || !certificate ||
      X509_check_private_key(certificate.get(), key.get()) != 1)
    fail(ErrorKind::bad_file, "{} is damaged; delete it to get a new identity, and a new join string", file.string());
  return identity_of(std::string(secret), key, certificate);
}

// Copying the file, or checking it out, may have made it readable to all. The group keeps its rights, since containers
// are given their secrets that way.
void hide_from_others(const std::filesystem::path& file) {
  using std::filesystem::perms;
  std::error_code error;
  if ((std::filesystem::status(file, error).permissions() & perms::others_read) == perms::none) return;
  std::filesystem::permissions(file, perms::others_all, std::filesystem::perm_options::remove, error);
  if (error) {
    fail(ErrorKind::io, "anyone can read {}, which holds the stage's secret, and its mode cannot be changed: {}",
         file.string(), error.message());
  }
}

}  // namespace

// The certificate is known by its fingerprint alone, so its name means nothing and it never expires.
Identity Identity::generate() {
  const Key key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const Certificate certificate(X509_new(), X509_free);
  expect_success(key && certificate);
  X509* fields = certificate.get();
  X509_NAME* name = X509_get_subject_name(fields);
  const auto* title = reinterpret_cast<const unsigned char*>("hunch stage");
  expect_success(X509_set_version(fields, X509_VERSION_3) == 1 &&
                 ASN1_INTEGER_set(X509_get_serialNumber(fields), 1) == 1 &&
                 ASN1_TIME_set_string_X509(X509_getm_notBefore(fields), "20000101000000Z") == 1 &&
                 ASN1_TIME_set_string_X509(X509_getm_notAfter(fields), "99991231235959Z") == 1 &&
                 X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, title, -1, -1, 0) == 1 &&
                 X509_set_issuer_name(fields, name) == 1 && X509_set_pubkey(fields, key.get()) == 1 &&
                 X509_sign(fields, key.get(), EVP_sha256()) > 0);
  return identity_of(random_key(), key, certificate);
}

Identity Identity::load_or_create(const std::filesystem::path& file) {
  std::error_code ignored;
  if (std::filesystem::exists(file, ignored)) {
    Identity identity = read_identity(file);
    hide_from_others(file);
    return identity;
  }
  Identity identity = generate();
  if (std::filesystem::create_directories(file.parent_path(), ignored)) restrict_to_owner(file.parent_path());
  OutputFile out(file, OutputFile::Readers::owner);
  out.write(
      fmt::format("{}{}\n{}\n{}{}", kMagic, kVersion, identity.secret, identity.private_key, identity.certificate));
  out.commit();
  return identity;
}

std::string fingerprint_of(std::string_view certificate) {
  const auto parsed = read_pem<Certificate>(certificate, PEM_read_bio_X509, X509_free);
  std::array<unsigned char, kFingerprintDigits / 2> digest{};
  if (!parsed || X509_digest(parsed.get(), EVP_sha256(), digest.data(), nullptr) != 1) return "";
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string random_key() {
  std::array<unsigned char, kKeyDigits / 2> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) fail(ErrorKind::io, "the system gives no random numbers");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_same_key(std::string_view offered, std::string_view expected) {
  return offered.size() == expected.size() && CRYPTO_memcmp(offered.data(), expected.data(), expected.size()) == 0;
}

}  // namespace hunch::ring
