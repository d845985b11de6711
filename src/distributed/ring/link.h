#pragma once

#include <functional>
#include <memory>
#include <string>

#include "hunch/error.h"

// All that the ring needs of a network.
namespace hunch::ring {

// What a link is for.
enum class Call {
  control,  // orders and reports, between the coordinator and each stage
  work,     // passes, to a stage from the machine before it
  answers,  // the last stage's results; the coordinator dials it
  echo,     // probes, to measure a link that the ring may not use
  supply,   // a model's pieces, to a stage that has none; the coordinator dials it
};

struct Endpoint {
  std::string address;      // HOST:PORT
  std::string fingerprint;  // of the certificate to expect; empty for plain text
};

// One end of an ordered stream of messages. No call blocks, and none runs a handler. Thread-safe.
class Link {
 public:
  // Handlers run on the network's thread, one at a time, and must not block. One may still be running when `close`
  // returns, so they must share the ownership of what they use.
  struct Handlers {
    std::function<void(std::string message)> on_message;  // an exception closes the link, and goes to `on_close`
    // The last call, unless this end closed the link. ErrorKind::network means that the other end is gone or busy, and
    // any other kind that one of the two refuses the other.
    std::function<void(const Error& cause)> on_close;
  };

  // Closes the link.
  virtual ~Link() = default;

  // Call it once, before anything is sent.
  virtual void start(Handlers handlers) = 0;
  // Does nothing on a closed link.
  virtual void send(std::string message) = 0;
  // Queued messages may be lost. The end that dialled hears the cause.
  virtual void close(const Error& cause) = 0;
};

class Network {
 public:
  virtual ~Network() = default;
  // Each link has a connection of its own. `key` is sent only once the endpoint has shown the right certificate.
  virtual std::unique_ptr<Link> dial(const Endpoint& endpoint, Call call, const std::string& key) = 0;
};

// Takes an incoming call before any of its messages is read, or closes it. Runs like a link's handlers.
using Acceptor = std::function<void(Call call, const std::string& key, std::unique_ptr<Link> link)>;

}  // namespace hunch::ring
