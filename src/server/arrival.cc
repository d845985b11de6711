#include "server/arrival.h"

#include "server/choices.h"
#include "server/http/syntax.h"
#include "server/memory/meter.h"
#include "server/pool/purposes.h"

namespace hunch::server {
namespace {

// The memory of the JSON is given back to the request when the last copy of the pointer goes.
std::shared_ptr<const Json> read_body(const Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  std::shared_ptr<Json> body(new Json(Json::object()), [memory = exchange.memory()](const Json* json) {
    const Meter meter(memory.get(), Meter::Shortage::is_allowed);
    delete json;
  });
  if (request.method == "GET" || request.method == "HEAD") return body;
  const Meter meter(exchange.memory().get(), Meter::Shortage::waits_then_fails);
  *body = read_json(request.body);
  if (!body->is_object()) throw Refusal(400, "the body must be a JSON object");
  return body;
}

}  // namespace

Arrival::Arrival(Catalog& models, std::shared_ptr<Exchange> request, std::string caller)
    : catalog(models), exchange(std::move(request)), tenant(std::move(caller)), json(read_body(*exchange)) {}

std::string Arrival::model_name() const {
  const auto named = json->find("model");
  if (named == json->end() || !named->is_string())
    return query_value(exchange->request().query, "model").substr(0, kMaxModelNameBytes);
  return named->get_ref<const std::string&>().substr(0, kMaxModelNameBytes);
}

void Arrival::with_model(std::string model, std::optional<Purpose> purpose, std::function<void(const Visit&)> run,
                         std::optional<KeepAlive> keep_alive) const {
  const auto refuse = [client = exchange](const std::exception& error) {
    client->respond(Refusal::from(error).response(client->request().path));
  };
  const std::string& method = exchange->request().method;
  const auto places = std::make_shared<FurtherPlaces>(choices_asked(*json) - 1);
  catalog.claim({.model = std::move(model),
                 .purpose = purpose,
                 .tenant = tenant,
                 .only_looks = method == "GET" || method == "HEAD",
                 .keep_alive = keep_alive,
                 .further_places = places,
                 .is_gone = [client = exchange] { return client->is_gone(); },
                 .on_ready =
                     [arrival = *this, refuse, purpose, places, route = std::move(run)](const Lease& lease) {
                       try {
                         const Meter meter(arrival.exchange->memory().get(), Meter::Shortage::waits_then_fails);
                         if (purpose) expect_purpose(lease->settings.name, lease->model.purpose(), *purpose);
                         route({*lease, arrival.exchange, arrival.tenant, arrival.body(), lease, places});
                       } catch (const std::exception& error) {
                         refuse(error);
                       }
                     },
                 .on_error = refuse});
}

}  // namespace hunch::server
