#pragma once

#include <span>
#include <string>

#include "base/ordered_json.h"
#include "hunch/types.h"

namespace hunch {

inline OrderedJson message_json(const Message& message) {
  return {{"role", message.role}, {"content", message.content}};
}

inline OrderedJson messages_json(std::span<const Message> messages) {
  OrderedJson list = OrderedJson::array();
  for (const Message& message : messages) list.push_back(message_json(message));
  return list;
}

// Broken UTF-8 becomes U+FFFD.
inline std::string json_text(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace hunch
