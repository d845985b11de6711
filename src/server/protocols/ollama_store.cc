// Ollama's routes that change the disk: /api/pull and /api/delete.

#include "base/stopwatch.h"
#include "server/pool/model_store.h"
#include "server/protocols/ollama_fields.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

// Only a program of this machine may. A page that --cors-origin lets chat must not fill the disk or empty it, and a
// proxy makes a server shared without its knowing.
ModelStore& store_for(const Arrival& arrival) {
  ModelStore* store = arrival.catalog.store();
  if (store == nullptr) {
    throw Refusal(403,
                  "only a server on loopback, without keys, that offers all of `hunch list` pulls and deletes models: "
                  "use `hunch pull` or `hunch rm` on its machine");
  }
  for (const char* header : {"origin", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"}) {
    if (arrival.exchange->request().headers.contains(header))
      throw Refusal(403, "a web page or a proxy may not pull or delete models: use `hunch pull` or `hunch rm`");
  }
  return *store;
}

std::string required_ollama_name(const Field& body) {
  std::string name = read_ollama_name(body);
  if (name.empty()) body["model"].refuse("is required");
  return name;
}

Reporter reporter_of_pull(const std::shared_ptr<Exchange>& exchange) {
  constexpr double kMillisecondsBetweenLines = 100;
  const auto on_progress = [exchange, last = std::make_shared<Stopwatch>()](std::string_view task, uint64_t done,
                                                                            uint64_t total) {
    if (done < total && last->milliseconds() < kMillisecondsBetweenLines) return;
    *last = {};
    // Clients draw a bar for each `digest`.
    exchange->send(json_line({{"status", task}, {"digest", task}, {"total", total}, {"completed", done}}));
  };
  return {.on_progress = on_progress, .on_notice = [exchange](std::string_view line) {
            exchange->send(json_line({{"status", line}}));
          }};
}

}  // namespace

void ollama_pull(const Arrival& arrival) {
  ModelStore& store = store_for(arrival);
  const Field body = arrival.body();
  const std::string name = required_ollama_name(body);
  const bool streams = body["stream"].boolean().value_or(true);
  const std::shared_ptr<Exchange>& exchange = arrival.exchange;
  Reporter reporter = streams ? reporter_of_pull(exchange) : Reporter();
  reporter.is_cancelled = [exchange] { return exchange->is_gone(); };
  const auto on_end = [exchange, streams](const std::optional<Refusal>& failure) {
    const std::string last = failure ? failure->ollama_body() : write_json({{"status", "success"}});
    if (streams) return exchange->end_stream_with(last + '\n');
    exchange->respond({.status = failure ? failure->status() : 200, .body = last});
  };
  if (streams) {
    exchange->start_stream({});
    exchange->send(json_line({{"status", "pulling manifest"}}));
  }
  try {
    store.pull(name, reporter, on_end);
  } catch (const Refusal& refusal) {
    on_end(refusal);
  }
}

void ollama_delete(const Arrival& arrival) {
  ModelStore& store = store_for(arrival);
  arrival.catalog.release(store.remove(required_ollama_name(arrival.body())), arrival.tenant);
  arrival.exchange->respond({.body = write_json({{"status", "success"}})});
}

}  // namespace hunch::server
