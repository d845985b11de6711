#pragma once

#include <string>

// The commands that talk to a running `hunch serve`.
namespace hunch::cli {

struct ServerAddress {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;
};

struct PsCommand {
  ServerAddress server;
  bool json = false;
};

struct StopCommand {
  ServerAddress server;
  std::string model;  // empty for the only one that is loaded
};

int execute(const PsCommand& command);
int execute(const StopCommand& command);

}  // namespace hunch::cli
