#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hub/tiny_model.h"

namespace hunch::test {

// A hub on a loopback port with one repository. Change its fields only while no request is running.
class MockHub {
 public:
  struct Request {
    std::string path;
    std::string authorization;
    std::string range;
    size_t bytes_sent = 0;
  };
  struct Reply {
    int status = 200;
    std::string body;
    std::map<std::string, std::string> headers;
    size_t cut_after = std::string::npos;  // the connection breaks after so many bytes of the body
  };

  MockHub();
  ~MockHub();

  std::string url() const;
  // The requests since the last call.
  std::vector<Request> take_requests();
  // The name of a file's blob.
  std::string hash(const std::string& name) const;

  std::string repository = "owner/repo";
  Files files;
  std::string commit = std::string(40, 'a');
  size_t page_size = 1000;
  bool honours_ranges = true;
  // May change each reply before it is sent. Calls do not overlap.
  std::function<void(const Request&, Reply&)> tamper;

 private:
  struct Server;

  Reply list(size_t first) const;
  Reply answer(const Request& request, size_t cursor) const;

  std::unique_ptr<Server> server_;
};

}  // namespace hunch::test
