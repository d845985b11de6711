#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hunch::cli {

struct LinkShape {
  double delay = 0;                // milliseconds, one way
  double jitter = 0;               // the most that is added to it; bytes keep their order
  std::optional<double> megabits;  // a second, for each connection in each direction
};

// Relays TCP connections to a port on 127.0.0.1 as a distant network would. It sits above TCP, so it shows neither
// slow start nor lost packets.
class SlowLink {
 public:
  SlowLink(const std::string& target, const LinkShape& shape);
  ~SlowLink();

  // HOST:PORT, to dial in place of the target.
  std::string address() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch::cli
