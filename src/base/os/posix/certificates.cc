#include "base/os/certificates.h"

namespace hunch::os {

std::string distrust_of_schannel_peer(void* /*context*/, const std::string& /*host*/) {
  return "this system has no Schannel";
}

}  // namespace hunch::os
