#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "hub/convert/plan.h"

namespace hunch::hub {

// The Q8_0 file that `write_plan` would write, without writing it: for opening a model before it is converted. A tensor
// is converted whole each time that it is read, which suits only small ones. For one thread.
std::shared_ptr<const InputFile> planned_file(Plan plan, const std::string& name);

}  // namespace hunch::hub
