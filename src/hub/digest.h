#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace hunch::hub {

// A running hash. Not thread-safe.
class Digest {
 public:
  enum class Algorithm { sha1, sha256 };

  explicit Digest(Algorithm algorithm);

  Digest& add(std::string_view bytes);
  // In lower-case hexadecimal. Nothing can be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

// Whether `text` could have come from `Digest::finish`. Such a text is safe in a URL and as a file name.
bool is_digest(std::string_view text);

}  // namespace hunch::hub
