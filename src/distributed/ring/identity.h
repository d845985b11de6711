#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hunch::ring {

inline constexpr size_t kKeyDigits = 32;          // of a secret or a ticket
inline constexpr size_t kFingerprintDigits = 64;  // SHA-256

// A stage's TLS key and certificate, and the secret that a coordinator must present.
struct Identity {
  static Identity generate();
  // If the file does not exist, writes a new identity to it that only its owner can read.
  static Identity load_or_create(const std::filesystem::path& file);

  std::string secret;
  std::string private_key;  // PEM
  std::string certificate;  // PEM, self-signed
};

// The SHA-256 of a PEM certificate, in hexadecimal. Empty if the text is no certificate.
std::string fingerprint_of(std::string_view certificate);

// 128 bits that nobody can guess, in hexadecimal.
std::string random_key();
bool is_hexadecimal(std::string_view text, size_t digits);
// Compares in constant time, so that the time reveals nothing of the key.
bool is_same_key(std::string_view offered, std::string_view expected);

}  // namespace hunch::ring
