#pragma once

#include "hunch/stages.h"

namespace hunch::cli {

// Makes a ring show its progress, its plans and its losses on standard error.
void report_on_terminal(StageOptions& options);

}  // namespace hunch::cli
