#pragma once

#include <span>
#include <vector>

#include "hunch/teach.h"

namespace hunch {

// The conversation that a lesson asks to have answered, followed by `more`. It is set on a fixed day: some templates
// write the date, and a job may be resumed on any.
Chat lesson_chat(const Lesson& lesson, std::span<const Message> more);
// The same, as a corpus shows it.
std::vector<Message> lesson_texts(const Lesson& lesson, std::span<const Message> more);

// Sets the job's sampling and token limit, and then lets the lesson adjust the request.
void apply_lesson_options(const Lesson& lesson, const TeachOptions& options, Request& request);

}  // namespace hunch
