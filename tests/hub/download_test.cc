#include <future>

#include "base/error.h"
#include "hub/converted_cache.h"
#include "hub/fixture.h"
#include "hub/mock_hub.h"
#include "hub/tiny_sentencepiece.h"

namespace hunch::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Request = MockHub::Request;
using Reply = MockHub::Reply;

constexpr const char* kRepo = "owner/repo";
constexpr const char* kWeights = "model.safetensors";

class Download : public HubFixture {
 protected:
  Download() {
    hub.files = model.files();
    options.endpoint = hub.url();
    options.offline = false;
  }

  // Changes the replies to paths that contain `part`.
  void on(const std::string& part, const std::function<void(Reply&)>& change) {
    hub.tamper = [=](const Request& request, Reply& reply) {
      if (request.path.find(part) != std::string::npos) change(reply);
    };
  }

  // These two cover the requests since either was last called.
  std::vector<std::string> fetched_files() {
    std::vector<std::string> names;
    for (const Request& request : hub.take_requests()) {
      if (!request.path.starts_with("/api/")) names.push_back(fs::path(request.path).filename());
    }
    return names;
  }
  std::vector<std::string> weight_ranges() {
    std::vector<std::string> ranges;
    for (const Request& request : hub.take_requests()) {
      if (request.path.ends_with(kWeights)) ranges.push_back(request.range);
    }
    return ranges;
  }

  fs::path snapshot() const { return repo / "snapshots" / hub.commit; }
  fs::path blob(const std::string& name) const { return repo / "blobs" / hub.hash(name); }
  bool has_weights() const { return contents(snapshot() / kWeights) == hub.files.at(kWeights); }

  void leave_partial_weights(const std::string& bytes) {
    fs::create_directories(repo / "blobs");
    write_file(blob(kWeights).string() + ".incomplete", bytes);
  }

  // What Python leaves behind for these files.
  void cache_like_python(const std::vector<std::string>& names) {
    for (const fs::path& folder : {repo / "blobs", repo / "refs", snapshot()}) fs::create_directories(folder);
    write_file(repo / "refs/main", hub.commit);
    for (const std::string& name : names) {
      write_file(blob(name), hub.files.at(name));
      fs::create_symlink("../../blobs/" + hub.hash(name), snapshot() / name);
    }
  }

  void serve_ggufs(const std::vector<std::string>& names) {
    hub.files.clear();
    for (const std::string& name : names) hub.files[name] = name;
  }

  MockHub hub;
  const fs::path repo = options.hub_cache / "models--owner--repo";
};

TEST_F(Download, IsRefusedBeforeItStartsIfTheDiskIsTooSmall) {
  const std::string size = std::to_string(hub.files.at(kWeights).size());
  on("/tree/", [&](Reply& reply) {
    for (size_t at = 0; (at = reply.body.find(size)) != std::string::npos;)
      reply.body.replace(at, size.size(), "4000000000000");
  });
  EXPECT_THAT([&] { hunch::hub::model_file(kRepo, options); },
              FailsWith("the download of owner/repo needs 4000001 MB"));
  EXPECT_THAT(weight_ranges(), IsEmpty());
}

TEST_F(Download, IsListedAsOurOwnAndRemovedWithItsConvertedCopy) {
  cache_like_python({"config.json"});
  const fs::path converted = hunch::hub::model_file(kRepo, options);
  const std::vector<StoredModel> listed = list_models(options);
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0].name, kRepo);
  EXPECT_EQ(listed[0].gguf_file, converted);
  EXPECT_GT(listed[0].bytes(), file_size(converted) + hub.files.at(kWeights).size());
  std::vector<fs::path> foreign;
  for (const StoredModel::File& file : listed[0].files) {
    if (!file.is_own) foreign.push_back(file.path);
  }
  EXPECT_THAT(foreign, ElementsAre(snapshot() / "config.json", blob("config.json")));

  remove_model(listed[0], options);
  EXPECT_THAT(list_models(options), IsEmpty());
  EXPECT_FALSE(exists(repo));
  EXPECT_TRUE(fs::is_empty(converted.parent_path()));
}

TEST_F(Download, OneGgufFileOfSeveralIsRemovedAlone) {
  serve_ggufs({"m-Q4_0.gguf", "m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"});
  for (const char* name : {"owner/repo:q4_0", "owner/repo:q8_0"}) hunch::hub::model_file(name, options);
  ASSERT_THAT(list_models(options), ElementsAre(testing::Field(&StoredModel::name, "owner/repo:Q4_0"),
                                                testing::Field(&StoredModel::name, "owner/repo:Q8_0")));
  remove_model(list_models(options)[1], options);
  EXPECT_FALSE(exists(blob("m-Q8_0-00002-of-00002.gguf")));
  options.offline = true;
  EXPECT_EQ(contents(hunch::hub::model_file("owner/repo:Q4_0", options)), "m-Q4_0.gguf");
}

TEST_F(Download, UpdatesACachedModelOnlyWhenAskedTo) {
  serve_ggufs({"m-Q4_0.gguf"});
  hunch::hub::model_file("owner/repo:Q4_0", options);
  hub.files["m-Q4_0.gguf"] = "newer";
  hub.commit = std::string(40, 'b');
  EXPECT_EQ(contents(hunch::hub::model_file("owner/repo:Q4_0", options)), "m-Q4_0.gguf");
  options.updates = true;
  EXPECT_EQ(contents(hunch::hub::model_file("owner/repo:Q4_0", options)), "newer");
}

TEST_F(Download, AnAdaptersOwnFilesAreFetchedAndChecked) {
  hub.files = {{"adapter_config.json", R"({"peft_type": "PREFIX_TUNING"})"},
               {"adapter_model.safetensors", "x"},
               {"README.md", ""}};
  EXPECT_THAT([&] { hunch::hub::model_file(kRepo, options); }, FailsWith("owner/repo is a PREFIX_TUNING adapter"));
  EXPECT_THAT(fetched_files(), ElementsAre("adapter_config.json", "adapter_model.safetensors"));
}

TEST_F(Download, FetchesOnlyWhatIsNeededIntoTheStandardLayout) {
  hub.files["pytorch_model.bin"] = hub.files["onnx/config.json"] = hub.files["tiny-Q8_0.gguf"] = "unneeded";
  options.endpoint += '/';
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("general.name"), "repo");
  EXPECT_THAT(fetched_files(), ElementsAre("config.json", "tokenizer.json", "tokenizer_config.json", kWeights));
  EXPECT_THAT(finished, testing::Contains("Downloading model.safetensors"));
  EXPECT_EQ(contents(repo / "refs/main"), hub.commit);
  EXPECT_EQ(fs::read_symlink(snapshot() / kWeights), "../../blobs/" + hub.hash(kWeights));
  EXPECT_TRUE(fs::exists(repo / ".no_exist" / hub.commit / "generation_config.json"));
  EXPECT_THAT(files_ending(repo, ".incomplete"), IsEmpty());
}

TEST_F(Download, TakesTheCommitThatAMirrorHolds) {
  const std::string newest(40, 'b');
  hub.tamper = [&](const MockHub::Request& request, MockHub::Reply& reply) {
    if (request.path.ends_with("/revision/main")) reply.body = R"({"sha": ")" + newest + "\"}";
    if (request.path.ends_with(newest)) reply = {.status = 404};
  };
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("general.name"), "repo");
  EXPECT_EQ(contents(repo / "refs/main"), hub.commit);
}

TEST_F(Download, TheMockHashesAsGitAndLfsDo) {
  hub.files = {{"chat_template.jinja", "hello\n"}, {"a.gguf", "abc"}};
  EXPECT_EQ(hub.hash("chat_template.jinja"), "ce013625030ba8dba906f756967f9e9ca394464a");
  EXPECT_EQ(hub.hash("a.gguf"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(Download, ACachedModelNeedsNoNetwork) {
  const fs::path file = resolve(kRepo);
  hub.take_requests();
  finished.clear();
  for (const bool offline : {false, true}) {
    options.offline = offline;
    EXPECT_EQ(resolve(kRepo), file);
  }
  EXPECT_THAT(resolving("owner/other"), FailsWith("offline"));
  EXPECT_EQ(hub.take_requests().size(), 0);
  EXPECT_THAT(finished, IsEmpty());
}

TEST_F(Download, UsesWhatPythonCached) {
  hub.files["generation_config.json"] = "{}";
  cache_like_python({"config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json", kWeights});
  resolve(kRepo);
  EXPECT_EQ(hub.take_requests().size(), 0);
}

TEST_F(Download, CompletesAPartialSnapshotWhenItCan) {
  cache_like_python({"config.json", "tokenizer.json", kWeights});
  on("/api/", [](Reply& reply) { reply.status = 403; });
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("tokenizer.chat_template"), std::nullopt);
  EXPECT_THAT(notices, HasSubstr("using what is cached"));

  hub.tamper = nullptr;
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("tokenizer.chat_template"), "{{ messages }}");
  EXPECT_THAT(fetched_files(), ElementsAre("tokenizer_config.json"));
}

TEST_F(Download, ANewCommitReusesBlobsAndReplacesTheConversion) {
  const fs::path file = resolve(kRepo);
  hub.take_requests();
  hub.commit = std::string(40, 'b');
  hub.files["generation_config.json"] = R"({"temperature": 0.5})";
  cache_like_python({"generation_config.json"});

  options.offline = true;
  EXPECT_EQ(resolve(kRepo), file);
  EXPECT_THAT(notices, HasSubstr("at commit aaaaaaaa"));

  options.offline = false;
  EXPECT_EQ(resolve(kRepo), file);
  EXPECT_EQ(gguf::Reader(file).metadata().real("general.sampling.temp"), 0.5);
  EXPECT_THAT(fetched_files(), IsEmpty());
}

TEST_F(Download, RestoresADeletedBlob) {
  resolve(kRepo);
  fs::remove(blob(kWeights));
  resolve(kRepo);
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, FetchesShardsFromAListingOfSeveralPages) {
  model.shards = 3;
  hub.files = model.files();
  hub.page_size = 2;
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).tensors().size(), model.tensors.size());
  EXPECT_EQ(fetched_files().size(), hub.files.size());
}

TEST_F(Download, FetchesSentencePieceFilesOnlyWhereTheyCount) {
  hub.files["tokenizer.model"] = TinySentencePiece().bytes();
  hub.files["added_tokens.json"] = R"({"<added>": 8})";
  resolve(kRepo);
  EXPECT_THAT(fetched_files(), ElementsAre("config.json", "tokenizer.json", "tokenizer_config.json", kWeights));

  fs::remove_all(repo);
  hub.files["tokenizer.json"] = R"({"model": {"byte_fallback": true}})";
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("tokenizer.ggml.model"), "llama");
  EXPECT_THAT(fetched_files(), ElementsAre("config.json", "tokenizer.json", "tokenizer.model", "added_tokens.json",
                                           "tokenizer_config.json", kWeights));
}

TEST_F(Download, ATokenizerCostsNoWeightsWhateverTheArchitecture) {
  const std::string config = std::exchange(hub.files["config.json"], R"({"model_type": "unheard_of"})");
  EXPECT_TRUE(fs::exists(resolve_tokenizer(kRepo, options) / "tokenizer.json"));
  EXPECT_THAT(fetched_files(), ElementsAre("config.json", "tokenizer.json", "tokenizer_config.json"));
  resolve_tokenizer(kRepo, options);
  EXPECT_EQ(hub.take_requests().size(), 0);

  fs::remove_all(repo);
  hub.files["config.json"] = config;
  resolve_tokenizer(kRepo, options);
  hub.take_requests();
  resolve(kRepo);
  EXPECT_THAT(fetched_files(), ElementsAre(kWeights));
}

TEST_F(Download, ATokenizerModelAloneWillDo) {
  hub.files.erase("tokenizer.json");
  EXPECT_THAT(resolving(kRepo), FailsWith("no tokenizer.json and no tokenizer.model"));

  fs::remove_all(repo);
  hub.files["tokenizer.model"] = TinySentencePiece().bytes();
  hub.files["added_tokens.json"] = R"({"<added>": 8})";
  hub.files["generation_config.json"] = "{}";
  cache_like_python({"config.json", "tokenizer.model", "tokenizer_config.json", "generation_config.json", kWeights});
  hub.take_requests();
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().strings("tokenizer.ggml.tokens")->at(8), "<added>");
  EXPECT_THAT(fetched_files(), ElementsAre("added_tokens.json"));
  resolve(kRepo);
  EXPECT_EQ(hub.take_requests().size(), 0);
}

TEST_F(Download, ATiktokenModelIsFetchedAndCheckedBeforeTheWeights) {
  hub.files.erase("tokenizer.json");
  hub.files["tiktoken.model"] = "YQ== 0";
  EXPECT_THAT(resolving(kRepo), FailsWith("tiktoken.model does not say how to split words"));
  EXPECT_THAT(weight_ranges(), IsEmpty());
}

TEST_F(Download, RefusesAnUnsupportedModelBeforeItsWeights) {
  model.tokenizer["pre_tokenizer"] = R"({"type": "Metaspace"})";
  hub.files = model.files();
  EXPECT_THAT(resolving(kRepo), FailsWith("Metaspace"));
  EXPECT_THAT(weight_ranges(), IsEmpty());

  model.config["model_type"] = R"("t5")";
  hub.files = model.files();
  hub.commit = std::string(40, 'b');
  EXPECT_THAT(resolving(kRepo), FailsWith("t5"));
  EXPECT_THAT(fetched_files(), ElementsAre("config.json"));
  EXPECT_THAT(list_models(options), IsEmpty());
}

TEST_F(Download, ResumesAfterABrokenConnection) {
  on(kWeights, [](Reply& reply) { reply.cut_after = 15000; });
  resolve(kRepo);
  EXPECT_THAT(weight_ranges(), ElementsAre("", "bytes=15000-", "bytes=30000-"));
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, ResumesAfterAFullDisk) {
  {
    const FileSizeLimit limit(10000);
    EXPECT_THAT(resolving(kRepo), FailsWith("cannot write"));
  }
  EXPECT_FALSE(fs::exists(snapshot() / kWeights));
  resolve(kRepo);
  EXPECT_THAT(weight_ranges(), ElementsAre("", "bytes=10000-"));
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, StartsOverWhenTheServerCannotResume) {
  hub.honours_ranges = false;
  leave_partial_weights(hub.files[kWeights].substr(0, 100));
  resolve(kRepo);
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=100-"));
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, StartsOverWhenTheServerSendsTheWrongPart) {
  leave_partial_weights(hub.files[kWeights].substr(0, 100));
  on(kWeights, [](Reply& reply) { reply.headers["Content-Range"] = "bytes 7-8/9"; });
  resolve(kRepo);
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=100-", ""));
}

TEST_F(Download, StartsOverWhenTheKeptPartIsDamaged) {
  leave_partial_weights("rubbish");
  resolve(kRepo);
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=7-", ""));
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, RejectsWrongContents) {
  for (const char* name : {"config.json", kWeights}) {
    on(name, [](Reply& reply) { reply.body.back() ^= 1; });
    EXPECT_THAT(resolving(kRepo), FailsWith("its hash is not"));
    on(name, [](Reply& reply) { reply.body += "more"; });
    EXPECT_THAT(resolving(kRepo), FailsWith("goes on past"));
    EXPECT_THAT(files_ending(repo, ".incomplete"), IsEmpty());
    EXPECT_FALSE(fs::exists(blob(name)));
  }
  on(kWeights, [](Reply& reply) { reply.body.resize(100); });
  EXPECT_THAT(resolving(kRepo), FailsWith("ends after 100 of"));
  EXPECT_FALSE(fs::exists(blob(kWeights)));
}

TEST_F(Download, RetriesServerErrorsAFewTimes) {
  options.retries = 1;
  int errors = 3;
  on(kWeights, [&](Reply& reply) {
    if (errors-- > 0) reply = {.status = 503, .body = "busy"};
  });
  EXPECT_THAT(resolving(kRepo), FailsWith("status 503"));
  EXPECT_EQ(weight_ranges().size(), 2);
  resolve(kRepo);
  EXPECT_TRUE(has_weights());
}

// Each pause is announced before it begins, so the test can leave after the first 3.75 s.
TEST_F(Download, OutlastsAnOutageOfSeveralSeconds) {
  on("/api/", [](Reply& reply) { reply = {.status = 503}; });
  reporter.on_notice = [](std::string_view line) {
    if (line.starts_with("Trying again in 4 s")) fail(ErrorKind::io, "still trying");
  };
  EXPECT_THAT(resolving(kRepo), FailsWith("still trying"));
}

TEST_F(Download, WaitsAsLongAsTheServerAsks) {
  reporter.on_notice = [](std::string_view line) { fail(ErrorKind::io, "{}", line); };  // before the pause
  for (const auto& [wish, pause] : {std::pair("120", "in 121 s"),
                                    {"99999", "in 601 s"},
                                    {"soon", "Trying again: "},
                                    {"Fri, 01 Jan 2100 00:00:00 GMT", "in 601 s"}}) {
    on("/api/", [header = wish](Reply& reply) { reply = {429, "", {{"Retry-After", header}}}; });
    EXPECT_THAT(resolving(kRepo), FailsWith(pause));
  }
}

TEST_F(Download, DoesNotWaitForTheHubIfACachedModelCanRun) {
  cache_like_python({"config.json", "tokenizer.json", kWeights});
  on("/api/", [](Reply& reply) { reply = {.status = 503}; });
  resolve(kRepo);
  fs::remove(repo / "refs/main");
  resolve(kRepo);
  EXPECT_EQ(hub.take_requests().size(), 2);
}

TEST_F(Download, FetchesEveryKindOfChatTemplate) {
  hub.files["tokenizer_config.json"] = "{}";
  hub.files["chat_template.json"] = R"({"chat_template": "json"})";
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("tokenizer.chat_template"), "json");
}

TEST_F(Download, CompletesACachedCommitAndChangesNothingElse) {
  constexpr const char* kTools = "additional_chat_templates/tool_use.jinja";
  hub.files[kTools] = "tools";
  resolve(kRepo);
  for (const fs::path& file : {snapshot() / kTools, blob(kTools)}) fs::remove(file);
  const std::string edited = hub.files["config.json"] + "\n\n";
  write_file(blob("config.json"), edited);
  hub.take_requests();

  options.offline = true;
  resolve(kRepo);
  options.offline = false;
  on("/revision/main", [](Reply& reply) { reply.body = R"({"sha": ")" + std::string(40, 'b') + "\"}"; });
  EXPECT_EQ(gguf::Reader(resolve(kRepo)).metadata().string("tokenizer.chat_template.tool_use"), "tools");
  EXPECT_THAT(fetched_files(), ElementsAre("tool_use.jinja"));
  EXPECT_EQ(contents(snapshot() / "config.json"), edited);
  EXPECT_EQ(notices, "");
}

TEST_F(Download, NeverConvertsDamagedWeights) {
  const fs::path file = resolve(kRepo);
  const std::string good = contents(file);
  fs::remove(file);
  damage(blob(kWeights), file_size(blob(kWeights)) - 64);
  options.offline = true;
  EXPECT_THAT(resolving(kRepo), FailsWith("model.safetensors of owner/repo is damaged"));
  options.offline = false;
  EXPECT_TRUE(contents(resolve(kRepo)) == good);

  fs::remove_all(options.cache);  // as if another program had downloaded them
  fs::resize_file(blob(kWeights), 20000);
  EXPECT_TRUE(contents(resolve(kRepo)) == good);
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, FetchesAGgufFileAgainWhenItIsDamaged) {
  const std::string good(100'000, 'w');
  hub.files = {{"m-Q8_0.gguf", good}};
  cache_like_python({"m-Q8_0.gguf"});
  damage(blob("m-Q8_0.gguf"), 50'000);
  const fs::path file = resolve(kRepo);
  EXPECT_TRUE(contents(file) == good);

  damage(blob("m-Q8_0.gguf"), 70'000);
  hub.take_requests();
  EXPECT_TRUE(read_all(*hunch::hub::open_weights(resolve(kRepo), options, reporter)) == good);
  EXPECT_THAT(fetched_files(), ElementsAre("m-Q8_0.gguf"));
}

TEST_F(Download, WaitsOutARateLimit) {
  bool is_limited = true;
  on("/tree/", [&](Reply& reply) {
    if (std::exchange(is_limited, false)) reply = {429, "", {{"RateLimit", R"("api";r=0;t=0)"}}};
  });
  resolve(kRepo);
  EXPECT_THAT(notices, HasSubstr("Trying again in 1 s: the server answered with status 429; set HF_TOKEN"));
  EXPECT_TRUE(has_weights());
}

TEST_F(Download, AnExpiredTokenDoesNotKeepAPublicModelAway) {
  options.token = "expired";
  hub.tamper = [](const Request& request, Reply& reply) {
    if (!request.authorization.empty()) reply = {401};
  };
  resolve(kRepo);
  EXPECT_TRUE(has_weights());
  on("/api/", [](Reply& reply) { reply = {403, "", {{"X-Error-Message", "Access to this resource is disabled."}}}; });
  EXPECT_THAT(resolving("owner/other"), FailsWith("is disabled"));
}

TEST_F(Download, SendsTheTokenOnlyToTheEndpoint) {
  MockHub storage;
  storage.files = hub.files;
  options.token = "secret\n";
  bool moved = false;
  hub.tamper = [&](const Request& request, Reply& reply) {
    if (request.path.ends_with(kWeights)) reply = {302, "see there", {{"Location", storage.url() + request.path}}};
    if (request.path.ends_with("/config.json") && !std::exchange(moved, true)) {
      reply = {307, "", {{"Location", request.path + "?again"}}};
    }
  };
  leave_partial_weights(hub.files[kWeights].substr(0, 100));
  resolve(kRepo);
  EXPECT_TRUE(has_weights());
  for (const Request& request : hub.take_requests()) EXPECT_EQ(request.authorization, "Bearer secret");
  const std::vector<Request> redirected = storage.take_requests();
  ASSERT_EQ(redirected.size(), 1);
  EXPECT_EQ(redirected[0].authorization, "");
  EXPECT_EQ(redirected[0].range, "bytes=100-");
}

TEST_F(Download, RefusesBadRedirects) {
  write_file(dir / "local", "{}");
  on("/api/", [&](Reply& reply) { reply = {302, "", {{"Location", "file://" + (dir / "local").string()}}}; });
  EXPECT_THAT(resolving(kRepo), FailsWith("unsafe address"));
  on("/api/", [](Reply& reply) { reply = {302, "", {{"Location", "/api/loop"}}}; });
  EXPECT_THAT(resolving(kRepo), FailsWith("redirects more than"));
}

TEST_F(Download, RefusesBadOptionsBeforeAnyRequest) {
  EXPECT_THAT([&] { convert_model(kRepo, dir / "no/out.gguf", WeightType::f16, options); }, FailsWith("cannot create"));
  options.token = "a\r\nX-Other: b";
  EXPECT_THAT(resolving(kRepo), FailsWith("token has a space"));
  options.endpoint = "file://" + dir.path().string();
  EXPECT_THAT(resolving(kRepo), FailsWith("endpoint"));
  EXPECT_EQ(hub.take_requests().size(), 0);
}

TEST_F(Download, ExplainsUnknownAndGatedModels) {
  EXPECT_THAT(resolving("owner/typo"), FailsWith("unknown model owner/typo"));
  EXPECT_EQ(hub.take_requests().size(), 1);
  EXPECT_FALSE(fs::exists(options.hub_cache));

  on("/resolve/", [](Reply& reply) { reply = {403, "", {{"X-Error-Code", "GatedRepo"}}}; });
  EXPECT_THAT(resolving(kRepo), FailsWith("is gated"));
  on("/tree/", [&](Reply& reply) { reply.body.replace(reply.body.find(hub.hash(kWeights)), 64, 64, '*'); });
  EXPECT_THAT(resolving(kRepo), FailsWith("is gated"));
}

TEST_F(Download, DistrustsTheListing) {
  on("/revision/", [](Reply& reply) { reply.body = R"({"sha": "../../escape"})"; });
  EXPECT_THAT(resolving(kRepo), FailsWith("malformed commit"));
  on("/revision/", [](Reply& reply) { reply.body = "<html>Sign in to the network</html>"; });
  EXPECT_THAT(resolving(kRepo), FailsWith("not valid JSON"));
  on("/revision/", [](Reply& reply) { reply.body.append(9 << 20, ' '); });
  EXPECT_THAT(resolving(kRepo), FailsWith("larger than the limit"));
  on("/tree/", [&](Reply& reply) { reply.body.replace(reply.body.find(hub.hash(kWeights)), 3, "../"); });
  EXPECT_THAT(resolving(kRepo), FailsWith("malformed hash"));
  on("/tree/", [](Reply& reply) { reply.body.insert(reply.body.find("\"size\": ") + 8, "999999"); });
  EXPECT_THAT(resolving(kRepo), FailsWith("config.json of owner/repo is larger than the limit"));

  hub.tamper = nullptr;
  serve_ggufs({"../../../up-Q8_0.gguf", dir / "absolute-Q8_0.gguf"});
  EXPECT_THAT(resolving("owner/repo:Q8_0"), FailsWith("no GGUF files"));
  EXPECT_THAT(files_ending(dir.path(), ""), IsEmpty());
}

TEST_F(Download, TakesADrafterBesideAModelOnlyByName) {
  serve_ggufs({"m-long-Q4_K_M.gguf", "mtp-m-Q8_0.gguf", "dflash-m-Q4_0.gguf"});
  EXPECT_EQ(contents(resolve(kRepo)), "m-long-Q4_K_M.gguf");
  EXPECT_THAT(resolving("owner/repo:Q4_0"), FailsWith("no file for the tag Q4_0"));
  EXPECT_EQ(contents(resolve("owner/repo:mtp")), "mtp-m-Q8_0.gguf");
  EXPECT_EQ(contents(resolve("owner/repo:dflash-m-Q4_0.gguf")), "dflash-m-Q4_0.gguf");
  EXPECT_EQ(contents(resolve(kRepo)), "m-long-Q4_K_M.gguf");
}

TEST_F(Download, ConvertsForATagThatNoGgufFileHas) {
  hub.files["m-Q8_0.gguf"] = "the maker's";
  EXPECT_THAT(resolving("owner/repo:Q4_0.gguf"), FailsWith("no file for the tag Q4_0"));
  const fs::path copy = resolve("owner/repo:q4_0");
  EXPECT_THAT(copy.string(), testing::EndsWith("-Q4_0.gguf"));
  EXPECT_NE(resolve(kRepo), copy);
  hub.take_requests();
  EXPECT_EQ(resolve("owner/repo:Q4_0"), copy);
  EXPECT_THAT(hub.take_requests(), IsEmpty());
  EXPECT_EQ(contents(resolve("owner/repo:Q8_0")), "the maker's");
}

TEST_F(Download, PicksAGgufFileByItsTag) {
  serve_ggufs({"m-BF16.gguf", "m-long.f16.gguf", "m-Q4_0_4_4.gguf", "m-long_q4_0.gguf", "Q4_K_M/m 1+.gguf",
               "m-Q8_0.gguf", "mmproj-F16.gguf", "m-Q6_K-00001-of-00002.gguf", "README.md"});
  EXPECT_EQ(contents(resolve(kRepo)), "m-Q8_0.gguf");
  EXPECT_EQ(contents(resolve("owner/repo:F16")), "m-long.f16.gguf");
  EXPECT_EQ(contents(resolve("owner/repo:Q4_0")), "m-long_q4_0.gguf");
  EXPECT_EQ(contents(resolve("owner/repo:q4_k_m")), "Q4_K_M/m 1+.gguf");
  EXPECT_EQ(contents(resolve("owner/repo:m-BF16.gguf")), "m-BF16.gguf");
  EXPECT_THAT(resolving("owner/repo:Q4_K"), FailsWith("no file for the tag Q4_K; it has m-BF16.gguf, m-Q8_0.gguf"));
  EXPECT_THAT(resolving("owner/repo:Q6_K"), FailsWith("no file for the tag Q6_K")) << "a part is missing";
  EXPECT_EQ(fetched_files().size(), 5);

  EXPECT_EQ(contents(resolve("owner/repo:Q4_K_M")), "Q4_K_M/m 1+.gguf");
  EXPECT_EQ(contents(resolve(kRepo)), "m-Q8_0.gguf");
  EXPECT_EQ(hub.take_requests().size(), 0);
}

TEST_F(Download, FetchesEveryPartOfASplitFile) {
  serve_ggufs({"big/m-Q6_K-00002-of-00002.gguf", "big/m-Q6_K-00001-of-00002.gguf", "m-Q2_K.gguf"});
  const fs::path first = resolve("owner/repo:Q6_K");
  EXPECT_EQ(contents(first), "big/m-Q6_K-00001-of-00002.gguf");
  EXPECT_EQ(fetched_files().size(), 2);
  const fs::path second = first.parent_path() / "m-Q6_K-00002-of-00002.gguf";
  fs::remove(second);
  EXPECT_EQ(resolve(kRepo), first);
  EXPECT_EQ(contents(second), "big/m-Q6_K-00002-of-00002.gguf");
}

TEST_F(Download, WithNoTagPassesOverACachedPoorFileAndSplitFloats) {
  serve_ggufs({"m-IQ1_S.gguf", "m-Q4_K_M.gguf", "m-BF16-00001-of-00002.gguf", "m-BF16-00002-of-00002.gguf"});
  resolve("owner/repo:IQ1_S");
  EXPECT_EQ(contents(resolve(kRepo)), "m-Q4_K_M.gguf");
}

TEST_F(Download, WithNoTagTakesOnlyAClearChoice) {
  serve_ggufs({"m-Q2_K.gguf", "m-IQ1_S.gguf"});
  EXPECT_THAT(resolving(kRepo), FailsWith("has several files; pick one with owner/repo:TAG"));
  serve_ggufs({"pytorch_model.bin"});
  EXPECT_THAT(resolving(kRepo), FailsWith("neither safetensors"));
  serve_ggufs({"model.gguf"});
  EXPECT_EQ(contents(resolve(kRepo)), "model.gguf");
}

TEST_F(Download, CallersAtOnceFetchEachFileOnce) {
  std::array<std::future<fs::path>, 4> results;
  for (auto& result : results)
    result = std::async(std::launch::async, [&] { return hunch::hub::model_file(kRepo, options); });
  for (auto& result : results) EXPECT_EQ(gguf::Reader(result.get()).tensors().size(), model.tensors.size());
  EXPECT_EQ(fetched_files().size(), hub.files.size());
}

}  // namespace
}  // namespace hunch::test
