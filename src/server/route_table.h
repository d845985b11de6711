#pragma once

#include <optional>
#include <string_view>

#include "hunch/types.h"

namespace hunch::server {

class Catalog;
class Exchange;
struct Arrival;
struct Visit;

struct Route {
  std::string_view method;  // GET stands for HEAD too
  std::string_view path;    // a final * is any name
  void (*run)(const Visit& visit);
  void (*survey)(Catalog& catalog, Exchange& exchange) = nullptr;  // in its place, for one that needs no model loaded
  void (*receive)(const Arrival& arrival) = nullptr;               // or for one whose body says whether to load a model
  std::optional<Purpose> purpose = Purpose::generation;  // of the model that `run` needs; without one, any will do
};

// The route at a path, whatever its method. Throws a 501 for one of another server's that hunch lacks, and else a 404.
const Route& find_route(std::string_view method, std::string_view path);

}  // namespace hunch::server
