#include "hub/download/listing.h"

#include "base/error.h"
#include "hub/digest.h"
#include "hub/files.h"
#include "hub/json.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxPageBytes = 8 << 20;
constexpr std::string_view kFirstPage = "?recursive=true";
constexpr int kMaxPages = 100;  // the hub lists 1,000 files a page
constexpr size_t kMaxFiles = 100'000;
constexpr int64_t kMaxFileBytes = int64_t{1} << 42;

// Only the query of the link is used: mirrors pass on links that name the hub itself.
std::string next_page_query(const Response& response) {
  const std::string links = response.header("link");
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t end = links.rfind('>', relation);
  const size_t start = links.find('?', links.rfind('<', relation));
  return start < end && end != std::string::npos ? links.substr(start, end - start) : "";
}

void add_entry(const Json& entry, Listing& listing) {
  if (entry["type"].string() != "file") return;
  const std::string name = entry["path"].string();
  if (!is_contained_name(name)) return;  // it has no place in the cache, and no model needs it
  const Json lfs = entry["lfs"];
  const Json content = lfs ? lfs : entry;
  RemoteFile file{name, static_cast<uint64_t>(content["size"].integer(0, kMaxFileBytes)), static_cast<bool>(lfs),
                  content["oid"].string()};
  if (file.hash.find_first_not_of('*') == std::string::npos) {
    file.hash.clear();
  } else if (!is_digest(file.hash)) {
    fail(ErrorKind::network, "the hub gives {} the malformed hash {}", name, content["oid"].excerpt());
  }
  listing.files.insert_or_assign(name, std::move(file));
}

std::string commit_at(HttpClient& http, const std::string& path, const std::string& repository) {
  const Response info = http.get_text(path, kMaxPageBytes);
  expect_success(info, http, repository);
  const std::string source = "the hub's answer about " + repository;
  const Json commit = Json::parse(info.text, source)["sha"];
  if (!is_digest(commit.string())) fail(ErrorKind::network, "{} has the malformed commit {}", source, commit.excerpt());
  return commit.string();
}

}  // namespace

std::string download_path(const std::string& repository, const std::string& commit, const RemoteFile& file) {
  return fmt::format("/{}/resolve/{}/{}", repository, commit, encode_path(file.name));
}

Listing list_repository(HttpClient& http, const std::string& repository, const std::string& commit) {
  const std::string api = "/api/models/" + repository;
  Listing listing{.commit = !commit.empty() ? commit : commit_at(http, api + "/revision/main", repository)};
  const auto get_page = [&](std::string_view query) {
    return http.get_text(fmt::format("{}/tree/{}{}", api, listing.commit, query), kMaxPageBytes);
  };
  Response page = get_page(kFirstPage);
  if (page.status == 404 && commit.empty()) {  // A mirror may pass on the hub's newest commit, and hold another.
    listing.commit = commit_at(http, api, repository);
    page = get_page(kFirstPage);
  }
  for (int pages = 1;; ++pages) {
    expect_success(page, http, repository);
    const Json entries = Json::parse(page.text, "the hub's answer about " + repository);
    for (size_t i = 0; i < entries.size(); ++i) add_entry(entries.at(i), listing);
    const std::string query = next_page_query(page);
    if (query.empty()) return listing;
    if (pages == kMaxPages || listing.files.size() > kMaxFiles) {
      fail(ErrorKind::unsupported, "{} has too many files to list", repository);
    }
    page = get_page(query);
  }
}

void expect_success(const Response& response, const HttpClient& http, std::string_view repository,
                    std::string_view file) {
  if (response.ok()) return;
  if (response.header("x-error-code") == "GatedRepo") fail_as_gated(http, repository);
  const long status = response.status;
  const std::string subject = file.empty() ? std::string(repository) : fmt::format("{} of {}", file, repository);
  if (status != 401 && status != 403 && status != 404) {
    fail(ErrorKind::network, "the hub answered the request for {} with status {}", subject, status);
  }
  if (const std::string why = response.header("x-error-message"); status == 403 && !why.empty())
    fail(ErrorKind::not_found, "the hub refuses {}: {:.300}", subject, why);
  if (!file.empty()) fail(ErrorKind::not_found, "the hub refuses {} (status {})", subject, status);
  // The hub does not tell a stranger whether a private model exists.
  fail(ErrorKind::not_found, "unknown model {}: no such folder, and the hub answers {}; check the name, {}", repository,
       status, http.has_token() ? "and that HF_TOKEN is valid" : "or set HF_TOKEN if it is private");
}

void fail_as_gated(const HttpClient& http, std::string_view repository) {
  fail(ErrorKind::not_found, "{} is gated: accept its terms on its page on the hub, {}", repository,
       http.has_token() ? "with the account that HF_TOKEN belongs to" : "and set HF_TOKEN");
}

}  // namespace hunch::hub
