#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hunch::ring {

inline constexpr size_t kKeyDigits = 32;          // of a secret or a ticket
inline constexpr size_t kFingerprintDigits = 64;  // SHA-256

// What a stage proves itself with, and what it asks of a coordinator.
struct Identity {
  static Identity generate();
  // Writes a new one, for its owner's eyes only, if the file does not exist.
  static Identity load_or_create(const std::filesystem::path& file);

  std::string secret;
  std::string private_key;  // PEM
  std::string certificate;  // PEM, self-signed
};

// Of a PEM certificate, in hexadecimal. Empty if it is none.
std::string fingerprint_of(std::string_view certificate);

// 128 bits that nobody can guess, in hexadecimal.
std::string random_key();
bool is_hexadecimal(std::string_view text, size_t digits);
// Takes the same time wherever the two differ.
bool is_same_key(std::string_view offered, std::string_view expected);

}  // namespace hunch::ring
