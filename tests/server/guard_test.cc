#include "server/guard.h"

#include "server/http/address.h"
#include "server/refusal.h"
#include "support/files.h"

namespace hunch::server {
namespace {

using test::FailsWith;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

using HeaderMap = decltype(HttpRequest::headers);

// "200", or the status and the message.
std::string verdict(const Guard& guard, const HeaderMap& headers) try {
  guard.check_site({.headers = headers});
  guard.caller({.headers = headers});
  return "200";
} catch (const Refusal& refusal) {
  return std::to_string(refusal.status()) + " " + refusal.what();
}

TEST(Guard, KnowsLoopback) {
  for (const char* address : {"127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1"})
    EXPECT_TRUE(is_loopback_address(address)) << address;
  for (const char* address : {"0.0.0.0", "::", "192.0.2.127", "::ffff:192.0.2.1", "127.0.0.1.example.com", ""})
    EXPECT_FALSE(is_loopback_address(address)) << address;
  EXPECT_EQ(resolve_host("[::1]"), std::vector<std::string>{"::1"});
  EXPECT_EQ(with_port("::1", 80), "[::1]:80");
}

TEST(Guard, RefusesUnsafeOrMalformedOptions) {
  const std::pair<ServerOptions, std::string> cases[] = {
      {{.host = "0.0.0.0"}, "--api-key or --api-key-file, or --no-auth"},
      {{.api_keys = {"a", ""}}, "API key 2 is empty"},
      {{.api_keys = {"secret\r"}}, "API key 1 is empty, or has a control character"},
      {{.no_auth = true, .cors_origins = {"example.com"}}, "--cors-origin takes"},
      {{.no_auth = true, .cors_origins = {"https://example.com/chat"}}, "--cors-origin takes"},
      {{.no_auth = true, .allowed_hosts = {"http://example.com"}}, "--allowed-host takes"},
  };
  for (const auto& entry : cases) EXPECT_THAT([&] { Guard(entry.first, false); }, FailsWith(entry.second));
}

TEST(Guard, TakesAKeyFromEitherHeader) {
  const Guard guard({.api_keys = {"first-key", "second-key"}}, false);
  const std::pair<HeaderMap, std::string> cases[] = {
      {{{"authorization", "Bearer first-key"}}, "200"},
      {{{"authorization", "bearer  second-key"}}, "200"},
      {{{"x-api-key", "second-key"}}, "200"},
      {{{"authorization", "Bearer stale"}, {"x-api-key", "first-key"}}, "200"},
      {{}, "401 the API key is missing"},
      {{{"authorization", "Bearer "}}, "401 the API key is missing"},
      {{{"authorization", "Bearer first-ke"}}, "401 the API key is invalid"},
      {{{"x-api-key", "first-key2"}}, "401 the API key is invalid"},
      {{{"x-api-key", "FIRST-KEY"}}, "401 the API key is invalid"},
  };
  for (const auto& [headers, expected] : cases) {
    EXPECT_THAT(verdict(guard, headers), testing::StartsWith(expected));
    EXPECT_THAT(verdict(guard, headers), Not(HasSubstr("first")));
  }
}

TEST(Guard, ATenantBelongsToItsKeyAndDoesNotShowIt) {
  const auto tenant = [](const std::vector<ApiKey>& keys, const std::string& key) {
    return Guard({.api_keys = keys}, true).caller({.headers = {{"x-api-key", key}}}).tenant;
  };
  EXPECT_EQ(tenant({"key-x", "key-y"}, "key-y"), tenant({"key-y"}, "key-y"));
  EXPECT_NE(tenant({"key-x", "key-y"}, "key-y"), tenant({"key-x", "key-y"}, "key-x"));
  EXPECT_THAT(tenant({"key-x"}, "key-x"), testing::MatchesRegex("[0-9a-f]{32}"));
  EXPECT_EQ(tenant({}, "anything"), "");
}

TEST(Guard, RefusesAForeignHostOnLoopback) {
  const Guard guard({.allowed_hosts = {"Chat.example.com:443"}}, true);
  for (const char* host :
       {"localhost", "LOCALHOST:80", "app.localhost", "127.0.0.1:8080", "[::1]:8080", "[::1]", "chat.example.com"})
    EXPECT_EQ(verdict(guard, {{"host", host}}), "200") << host;
  for (const char* host : {"example.com:8080", "localhost.example.com", "127.0.0.1.example.com", "0.0.0.0:8080",
                           "localhost:80@example.com", "localhost, example.com", "example.com, a.localhost", ":80"})
    EXPECT_THAT(verdict(guard, {{"host", host}}), testing::MatchesRegex("403 .*--allowed-host .*")) << host;
  EXPECT_EQ(verdict(Guard({.allowed_hosts = {"*"}}, true), {{"host", "example.com"}}), "200");
}

TEST(Guard, ChecksTheHostOffLoopbackOnlyAgainstAList) {
  EXPECT_EQ(verdict(Guard({.no_auth = true}, false), {{"host", "example.com"}}), "200");
  const Guard listed({.no_auth = true, .allowed_hosts = {"box"}}, false);
  EXPECT_EQ(verdict(listed, {{"host", "box:8080"}}), "200");
  EXPECT_EQ(verdict(listed, {{"host", "192.0.2.1:8080"}}), "200");
  EXPECT_THAT(verdict(listed, {{"host", "example.com"}}), HasSubstr("403"));
}

TEST(Guard, RefusesAForeignOrigin) {
  const Guard guard({}, true);
  EXPECT_THAT(guard.check_site({.headers = {{"host", "localhost:8080"}, {"origin", "http://localhost:8080"}}}),
              testing::IsEmpty());
  EXPECT_EQ(verdict(guard, {{"origin", "https://proxy.example.com"}, {"sec-fetch-site", "same-origin"}}), "200");
  for (const std::string origin : {"https://example.com", "http://localhost:3000", "http://localhost", "null"})
    EXPECT_THAT(verdict(guard, {{"host", "localhost:8080"}, {"origin", origin}, {"sec-fetch-site", "same-site"}}),
                testing::MatchesRegex("403 .*--cors-origin " + origin));
}

TEST(Guard, OpensToTheListedOrigins) {
  const HttpRequest head{.method = "OPTIONS",
                         .headers = {{"origin", "https://app.example.com"},
                                     {"access-control-request-headers", "authorization,x-stainless-os"}}};
  for (const char* flag : {"https://App.example.com/", "*"})
    EXPECT_THAT(Guard({.cors_origins = {flag}}, true).check_site(head),
                Contains(Pair("Access-Control-Allow-Origin", "https://app.example.com")));
  EXPECT_THAT(verdict(Guard({.cors_origins = {"http://app.example.com"}}, true), head.headers), HasSubstr("403"));
  EXPECT_THAT(Guard::preflight(head).value().headers,
              Contains(Pair("Access-Control-Allow-Headers", "authorization,x-stainless-os")));
  EXPECT_FALSE(Guard::preflight({.method = "OPTIONS"}));
}

TEST(Guard, LocalhostStandsForEveryPortOfLoopback) {
  const Guard guard({.cors_origins = {"localhost"}}, true);
  for (const char* origin : {"http://localhost:3000", "https://127.0.0.1", "http://[::1]:5173"})
    EXPECT_EQ(verdict(guard, {{"origin", origin}}), "200") << origin;
  EXPECT_THAT(verdict(guard, {{"origin", "http://localhost.example.com"}}), HasSubstr("403"));
}

}  // namespace
}  // namespace hunch::server
