#pragma once

// Beast 1.74 asserts on valid input: an empty chunked body that arrives byte by byte. No client may stop the server.
#define BOOST_DISABLE_ASSERTS

#include <boost/beast/http/basic_parser.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "server/http/exchange.h"
#include "server/http/limits.h"
#include "server/http/syntax.h"
#include "server/refusal.h"

namespace hunch::server {

// Builds one request from bytes as they come. Boost compiles slowly, so in the program only transport.cc includes this.
class RequestReader final : private boost::beast::http::basic_parser<true> {
 public:
  explicit RequestReader(const HttpLimits& limits) : limits_(limits) {
    header_limit(limits.head_bytes);
    body_limit(std::numeric_limits<uint64_t>::max());  // Ours is checked after the key.
  }

  // Both remove what they use from `input`, return whether their part is complete, and throw a Refusal.
  bool read_head(std::string& input) {
    head_bytes_ += consume(input, [this] { return is_header_done(); });
    // Beast's own limit counts only the lines that it has not yet used.
    if (head_bytes_ + (is_header_done() ? 0 : input.size()) > limits_.head_bytes) refuse_long_head();
    if (!is_header_done()) return false;
    // Beast takes other codings for "no body", and would read the body as the next request.
    if (request_.headers.contains("transfer-encoding") && lower_case(request_.header("transfer-encoding")) != "chunked")
      throw Refusal(400, "the only Transfer-Encoding that is supported is chunked");
    return true;
  }
  bool read_body(std::string& input) {
    consume(input, [this] { return is_done(); });
    check_body_size();
    if (!is_done() && input.size() > limits_.head_bytes) refuse_long_head();  // a chunk's, or the trailer
    return is_done();
  }

  // The rest are for after the head.
  void check_body_size() const {
    if (std::max<uint64_t>(announced_bytes_, request_.body.size()) > limits_.body_bytes)
      throw Refusal(413, fmt::format("the body is larger than the limit of {} bytes", limits_.body_bytes));
  }
  // The capacity that the body should have for so many more bytes. It doubles, but goes to the announced size only once
  // the client has sent a part of that.
  size_t body_capacity_for(size_t more) const {
    const size_t capacity = request_.body.capacity();
    const size_t needed =
        std::min<uint64_t>(request_.body.size() + more, announced_bytes_ > 0 ? announced_bytes_ : SIZE_MAX);
    if (is_done() || needed <= capacity) return capacity;
    return std::max<size_t>(needed > announced_bytes_ / 8 ? std::max<uint64_t>(announced_bytes_, needed) : needed,
                            2 * capacity);
  }
  size_t head_bytes() const { return head_bytes_; }
  bool is_complete() const { return is_done(); }
  bool is_http_1_1() const { return is_http_1_1_; }
  bool keeps_alive() const { return is_http_1_1_ && keep_alive(); }
  bool expects_continue() const { return is_http_1_1_ && lower_case(request_.header("expect")) == "100-continue"; }

  HttpRequest& request() { return request_; }

 private:
  using ErrorCode = boost::beast::error_code;
  using Text = boost::beast::string_view;

  template <class Predicate>
  size_t consume(std::string& input, Predicate is_enough) {
    namespace http = boost::beast::http;
    size_t used = 0;
    ErrorCode error;
    while (!error && used < input.size() && !is_enough())
      used += put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
    input.erase(0, used);
    if (error == http::error::header_limit) refuse_long_head();
    if (error && error != http::error::need_more)
      throw Refusal(400, "the request is not valid HTTP: " + error.message());
    return used;
  }

  [[noreturn]] void refuse_long_head() const {
    throw Refusal(431, fmt::format("the headers are larger than the limit of {} bytes", limits_.head_bytes));
  }

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version, ErrorCode&) override {
    const size_t question = target.find('?');
    request_.method = std::string(method);
    request_.path = std::string(target.substr(0, question));
    if (question != Text::npos) request_.query = std::string(target.substr(question + 1));
    is_http_1_1_ = version >= 11;
  }
  void on_field_impl(boost::beast::http::field, Text name, Text value, ErrorCode&) override {
    if (is_header_done()) return;  // A trailer comes after the guard has looked.
    const auto [header, is_new] = request_.headers.try_emplace(lower_case({name.data(), name.size()}));
    header->second.append(is_new ? "" : ", ").append(value.data(), value.size());
    if (request_.headers.size() > limits_.headers)
      throw Refusal(431, fmt::format("the request has more than {} headers", limits_.headers));
  }
  void on_header_impl(ErrorCode&) override { announced_bytes_ = content_length().value_or(0); }
  size_t on_body_impl(Text bytes, ErrorCode&) override {
    request_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, ErrorCode& error) override { return on_body_impl(bytes, error); }

  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, Text, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}

  const HttpLimits& limits_;
  HttpRequest request_;
  size_t head_bytes_ = 0;
  uint64_t announced_bytes_ = 0;
  bool is_http_1_1_ = true;
};

}  // namespace hunch::server
