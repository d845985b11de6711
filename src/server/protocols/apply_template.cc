#include "server/common_fields.h"
#include "server/protocols/openai_chat.h"
#include "server/routes.h"

namespace hunch::server {

void apply_template(const Visit& visit) {
  respond(visit, {{"prompt", visit.served.chat.render(served_chat(visit, read_openai_chat(visit.body)))}});
}

}  // namespace hunch::server
