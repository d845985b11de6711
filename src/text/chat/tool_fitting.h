#pragma once

#include "text/chat/template_traits.h"

namespace hunch::text {

// Templates that spell out a tool's schema expect only its commonest forms. Returns whether any of the `tools` among
// the variables fails in this one, so that a render needs RenderOptions::adds_any_value. A tool that fails even then
// gets plain parameters, and its whole schema in its description.
bool fit_tools(const jinja::Template& chat_template, const TemplateTraits& traits, jinja::Dict& variables);

}  // namespace hunch::text
