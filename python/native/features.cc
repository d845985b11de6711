#include "hunch/features.h"

#include <pybind11/numpy.h>

#include <mutex>

#include "bindings.h"

namespace hunch::python {
namespace {

// Hands the numbers to NumPy without a copy.
template <class Number>
py::array_t<Number> array_of(std::vector<Number> numbers) {
  auto owned = std::make_unique<std::vector<Number>>(std::move(numbers));
  const py::capsule owner(owned.get(), [](void* vector) { delete static_cast<std::vector<Number>*>(vector); });
  const std::vector<Number>* vector = owned.release();
  return py::array_t<Number>(static_cast<py::ssize_t>(vector->size()), vector->data(), owner);
}

class SharedReader {
 public:
  SharedReader(const Model& model, const std::vector<int>& taps, const EngineOptions& options)
      : reader_(model, taps, options) {}

  py::tuple read(const std::vector<Token>& tokens, int top_k, int first_scored) {
    Features features;
    {
      const py::gil_scoped_release released;
      const std::lock_guard lock(mutex_);
      features = reader_.read(tokens, top_k, first_scored);
    }
    std::vector<Token> ids;
    std::vector<float> log_probs;
    for (const TokenLogProb& each : features.top) {
      ids.push_back(each.token);
      log_probs.push_back(each.log_prob);
    }
    return py::make_tuple(array_of(std::move(features.taps)), array_of(std::move(ids)), array_of(std::move(log_probs)));
  }

 private:
  std::mutex mutex_;
  FeatureReader reader_;
};

py::tuple draft_rows(const Model& target, const BlockModel& draft, const std::vector<Token>& context,
                     const std::vector<Token>& path, const EngineOptions& options) {
  std::vector<float> logits, confidences;
  {
    const py::gil_scoped_release released;
    for (const BlockRow& row : draft_block(target, draft, context, path, options)) {
      logits.insert(logits.end(), row.logits.begin(), row.logits.end());
      confidences.push_back(row.confidence);
    }
  }
  return py::make_tuple(array_of(std::move(logits)), array_of(std::move(confidences)));
}

}  // namespace

void bind_features(py::module_& module) {
  py::class_<SharedReader>(module, "FeatureReader")
      .def(py::init([](const Model& model, const std::vector<int>& taps, const EngineOptions& options) {
        const py::gil_scoped_release released;
        return std::make_unique<SharedReader>(model, taps, options);
      }))
      .def("read", &SharedReader::read);
  module.def("draft_block", draft_rows);
}

}  // namespace hunch::python
