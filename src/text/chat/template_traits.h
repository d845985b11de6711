#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "text/chat/images.h"
#include "text/jinja/template.h"

namespace hunch::text {

// `messages` are JSON. Nothing if the template fails.
std::optional<std::string> trial_render(const jinja::Template& parsed, jinja::Dict variables,
                                        std::string_view messages);

// Which shapes of a message a template reads, found from its source and from a few trial renders.
class TemplateTraits {
 public:
  // `variables` are those of the trial renders, less the messages. `style` is that of a model that sees.
  TemplateTraits(std::string_view source, const jinja::Template& parsed, const jinja::Dict& variables,
                 std::optional<ImageStyle> style = std::nullopt);

  // Whether the source has this word after a quote or a dot, as it has a key or a type that it reads.
  bool names(std::string_view word) const { return names_.contains(word); }

  bool knows_developer = false;
  bool reads_documents = false;
  bool takes_text = false;               // as a message's content
  bool takes_parts = false;              // a list of them as the content
  bool takes_objects = false;            // as the content
  bool takes_reasoning_as_part = false;  // and in no field of the message

  std::optional<ImageStyle> image_style;
  // Those in whose messages it writes the marker for a part. In the others, an image stays a tag within the text.
  std::set<std::string, std::less<>> image_roles;
  bool refuses_system_images = false;

 private:
  void try_images(const jinja::Template& parsed, const jinja::Dict& variables, std::string_view marker);

  std::set<std::string, std::less<>> names_;
};

}  // namespace hunch::text
