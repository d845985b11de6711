#pragma once

#include <string>

namespace hunch::os {

// Why the system's store does not trust the peer of a Schannel context (a CtxtHandle*) to be `host`. Empty if it does.
// Wine's Schannel accepts any certificate, so this asks again. Only Windows has Schannel.
std::string distrust_of_schannel_peer(void* context, const std::string& host);

}  // namespace hunch::os
