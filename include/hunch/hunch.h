#pragma once

// The whole public API. Every function reports bad input and failed I/O by throwing hunch::Error.

#include "hunch/bench.h"
#include "hunch/block_model.h"
#include "hunch/chat.h"
#include "hunch/constraint.h"
#include "hunch/device.h"
#include "hunch/draft_choice.h"
#include "hunch/engine.h"
#include "hunch/error.h"
#include "hunch/features.h"
#include "hunch/hub.h"
#include "hunch/info.h"
#include "hunch/isa.h"
#include "hunch/model.h"
#include "hunch/modelfile.h"
#include "hunch/perplexity.h"
#include "hunch/request.h"
#include "hunch/stages.h"
#include "hunch/teach.h"
#include "hunch/tokenizer.h"
#include "hunch/types.h"
