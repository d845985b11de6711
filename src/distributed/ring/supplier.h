#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "distributed/ring/link.h"
#include "distributed/ring/pieces.h"

namespace hunch::ring {

// The coordinator's end of the supply stream to a stage without a model. It answers the stage's requests for pieces on
// a thread of its own, so that all stages receive at once, and while the coordinator loads its own layers.
class Supplier {
 public:
  // `on_sent` hears the index of each piece whose last byte has been sent, on that thread.
  Supplier(std::unique_ptr<Link> link, PieceSource& source, std::function<void(uint32_t index)> on_sent);
  ~Supplier();

  // Why the model's file could not be read, which is no fault of the stage.
  std::optional<Error> read_error() const;

 private:
  struct Inbox;

  void serve();

  PieceSource& source_;
  std::function<void(uint32_t index)> on_sent_;
  std::shared_ptr<Inbox> inbox_;
  std::unique_ptr<Link> link_;
  std::thread thread_;
};

}  // namespace hunch::ring
