#include <pybind11/numpy.h>

#include <algorithm>

#include "bindings.h"
#include "hunch/device_trial.h"
#include "hunch/draft_choice.h"
#include "shared_engine.h"

namespace hunch::python {
namespace {

const char* name_of(FinishReason reason) {
  switch (reason) {
    case FinishReason::length:
      return "length";
    case FinishReason::cancelled:
      return "cancelled";
    case FinishReason::loop:
      return "loop";
    case FinishReason::stop:
      break;
  }
  return "stop";
}

const char* name_of(ReplyDelta::Kind kind) {
  switch (kind) {
    case ReplyDelta::Kind::reasoning:
      return "reasoning";
    case ReplyDelta::Kind::call:
      return "call";
    case ReplyDelta::Kind::arguments:
      return "arguments";
    case ReplyDelta::Kind::content:
      break;
  }
  return "content";
}

// The keys are the fields of the dataclasses in python/hunch/_reply.py.
py::dict fields_of(const Timings& timings) {
  py::dict drafters;
  for (const DrafterShare& share : timings.drafters)
    drafters[py::str(share.name)] = py::make_tuple(share.drafted, share.accepted);
  py::dict fields;
  fields["cache_n"] = timings.cache_n;
  fields["prompt_n"] = timings.prompt_n;
  fields["prompt_ms"] = timings.prompt_ms;
  fields["encoded_n"] = timings.encoded_n;
  fields["predicted_n"] = timings.predicted_n;
  fields["predicted_ms"] = timings.predicted_ms;
  fields["draft_n"] = timings.draft_n;
  fields["draft_n_accepted"] = timings.draft_n_accepted;
  fields["passes"] = timings.passes;
  fields["speculation_off"] = timings.speculation_off;
  fields["drafters"] = drafters;
  fields["missing_drafter"] = lenient_str(timings.missing_drafter);
  return fields;
}

py::list pairs_of(const std::vector<std::vector<TokenLogProb>>& steps) {
  py::list top_logprobs;
  for (const std::vector<TokenLogProb>& step : steps) {
    py::list pairs;
    for (const TokenLogProb& each : step) pairs.append(py::make_tuple(each.token, each.log_prob));
    top_logprobs.append(pairs);
  }
  return top_logprobs;
}

py::dict fields_of(const Reply& reply) {
  py::dict fields;
  fields["tokens"] = reply.tokens;
  fields["seed"] = reply.seed;
  fields["finish_reason"] = name_of(reply.finish_reason);
  fields["log_probs"] = reply.log_probs;
  fields["top_logprobs"] = pairs_of(reply.top_logprobs);
  fields["prompt_log_probs"] = reply.prompt_log_probs;
  fields["prompt_top_logprobs"] = pairs_of(reply.prompt_top_logprobs);
  fields["timings"] = fields_of(reply.timings);
  return fields;
}

// The search shares the program's records of drafters, but the engine keeps no tuning.
py::str add_drafter(EngineOptions& options, const Model& model, const HubOptions& hub) {
  std::string line;
  {
    const py::gil_scoped_release released;
    options.tuning_folder = hub.cache / "tuning";
    try_device(model, options);  // the room for a drafter depends on where the model runs
    line = add_default_drafter(options, model, hub);
    options.tuning_folder.clear();
  }
  return lenient_str(line);
}

Job::Progress advance_without_gil(Job& job) {
  const py::gil_scoped_release released;
  return job.advance();
}

py::tuple advance(Job& job) {
  const Job::Progress progress = advance_without_gil(job);
  py::list deltas;
  for (const ReplyDelta& delta : progress.deltas)
    deltas.append(py::make_tuple(name_of(delta.kind), lenient_str(delta.text), delta.call));
  return py::make_tuple(progress.text, deltas, progress.reply ? py::object(fields_of(*progress.reply)) : py::none());
}

// None until the request has finished, and then a row for each passage.
std::optional<py::array_t<float>> advance_passages(Job& job) {
  const std::optional<Reply> reply = advance_without_gil(job).reply;
  if (!reply) return std::nullopt;
  const std::vector<std::vector<float>>& vectors = reply->vectors;
  py::array_t<float> rows({vectors.size(), vectors.empty() ? 0 : vectors[0].size()});
  float* next = rows.mutable_data();
  for (const std::vector<float>& vector : vectors) next = std::ranges::copy(vector, next).out;
  return rows;
}

}  // namespace

void bind_engine(py::module_& module) {
  py::class_<PlainTree>(module, "PlainTree").def(py::init<int, int, bool, float>());

  py::class_<DeviceOptions>(module, "DeviceOptions")
      .def(py::init<std::string, std::optional<int>, std::optional<int>, std::optional<uint64_t>>());
  py::enum_<CacheType>(module, "CacheType")
      .value("f16", CacheType::f16)
      .value("q8_0", CacheType::q8_0)
      .value("q4_0", CacheType::q4_0);

  // Python asks for the notices, since a thread that called it could outlive the interpreter.
  py::class_<DrafterSearch, std::shared_ptr<DrafterSearch>>(module, "DrafterSearch")
      .def("is_fetching", &DrafterSearch::is_fetching)
      .def("take_notices",
           [](DrafterSearch& search) {
             py::list lines;
             for (const std::string& line : search.take_notices()) lines.append(lenient_str(line));
             return lines;
           })
      .def(
          "wind_up", [](DrafterSearch& search) { search.wind_up(); }, WithoutGil());

  py::class_<EngineOptions>(module, "EngineOptions")
      .def(py::init())
      .def_readwrite("threads", &EngineOptions::threads)
      .def_readwrite("context", &EngineOptions::context)
      .def_readwrite("key_cache", &EngineOptions::key_cache)
      .def_readwrite("value_cache", &EngineOptions::value_cache)
      .def_readwrite("checks_memory", &EngineOptions::checks_memory)
      .def_readwrite("device", &EngineOptions::device)
      .def_readwrite("drafters", &EngineOptions::drafters)
      .def_readwrite("draft_model", &EngineOptions::draft_model)
      .def_readwrite("block_model", &EngineOptions::block_model)
      .def_readwrite("tree_size", &EngineOptions::tree_size)
      .def_readwrite("draft_passes", &EngineOptions::draft_passes)
      .def_readwrite("plain_tree", &EngineOptions::plain_tree)
      .def_readwrite("expert_cache_bytes", &EngineOptions::expert_cache_bytes)
      .def_readonly("drafter_search", &EngineOptions::drafter_search)
      .def("add_default_drafter", add_drafter);

  py::class_<Request>(module, "Request")
      .def_readonly("prompt", &Request::prompt)
      .def_readwrite("sampling", &Request::sampling)
      .def_readwrite("seed", &Request::seed)
      .def_readwrite("max_tokens", &Request::max_tokens)
      .def_readwrite("stop", &Request::stop)
      .def_readwrite("log_probs", &Request::log_probs)
      .def_readwrite("top_logprobs", &Request::top_logprobs)
      .def_readwrite("prompt_log_probs", &Request::prompt_log_probs)
      .def_readwrite("speculate", &Request::speculate)
      .def_readwrite("prediction", &Request::prediction)
      .def_readwrite("stop_loops", &Request::stop_loops);

  py::class_<Job>(module, "Job")
      .def("advance", advance)
      .def("advance_passages", advance_passages)
      .def("cancel", &Job::cancel, WithoutGil());

  py::class_<SharedEngine, std::shared_ptr<SharedEngine>>(module, "Engine")
      .def(py::init([](const Model& model, const EngineOptions& options) {
        const py::gil_scoped_release released;
        return std::make_shared<SharedEngine>(model, options);
      }))
      .def("context", &SharedEngine::context, WithoutGil())
      .def("unfinished", &SharedEngine::unfinished, WithoutGil())
      .def(
          "submit",
          [](const std::shared_ptr<SharedEngine>& engine, const Request& request, PreparedChat* chat) {
            return std::make_unique<Job>(engine, request, chat != nullptr ? std::move(chat->parser) : nullptr);
          },
          WithoutGil());
}

}  // namespace hunch::python
