#include "backends/ggml/host_ops.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/dispatch.h"
#include "backends/ggml/weights.h"
#include "base/overloaded.h"

namespace hunch::ggml {
namespace {

constexpr const char* kHostResult = "result";

bool stays_in_ram(const Graph& graph, const Op& op, Processors& processors) {
  const auto lacks = [&](const gguf::Tensor& tensor, Role role = Role::matrix) {
    if (can_multiply(processors, tensor, role, processors.memory())) return false;
    processors.note_fallback(fmt::format("products with {}", gguf::type_name(tensor.type)));
    return true;
  };
  return std::visit(
      Overloaded{[&](const op::Linear& linear) { return lacks(linear.weight.slice(0, graph.shape(op.result).width)); },
                 [&](const op::GatedFfn& ffn) { return lacks(ffn.gate) || lacks(ffn.up) || lacks(ffn.down); },
                 [&](const op::PickedLinear& picked) { return lacks(picked.stack, Role::experts); },
                 [&](const op::Experts& experts) {
                   return is_in_first_layers(experts.gate.weights, processors.setup().ram_expert_layers) ||
                          lacks(experts.gate.weights, Role::experts) || lacks(experts.down.weights, Role::experts) ||
                          (experts.up && lacks(experts.up->weights, Role::experts));
                 },
                 [](const auto&) { return false; }},
      op.kind);
}

// The inputs are named by the operands' numbers.
Graph graph_of_op(const Graph& whole, const Op& op) {
  Graph g;
  std::vector<Value> x;
  x.reserve(op.operands.size());
  for (const Value operand : op.operands) x.push_back(g.input(std::to_string(x.size()), whole.shape(operand).width));
  const int width = whole.shape(op.result).width;
  const Overloaded record{
      [&](const op::Linear& linear) {
        return width < linear.weight.rows() ? g.linear_part(x[0], linear.weight, width)
                                            : g.linear(x[0], linear.weight, linear.bias);
      },
      [&](const op::GatedFfn& ffn) { return g.gated_ffn(x[0], ffn.gate, ffn.up, ffn.down, ffn.activation); },
      [&](const op::PickedLinear& picked) { return g.picked_linear(x[0], picked.stack); },
      [&](const op::Experts& experts) {
        return g.experts(x[0], x[1], experts, x.size() > 2 ? std::optional(x[2]) : std::nullopt);
      },
      [&](const auto& /*one that never stays in RAM*/) { return x[0]; }};
  g.output(kHostResult, std::visit(record, op.kind));
  return g;
}

}  // namespace

CpuBackend& Host::backend() {
  using Workers = cpu::ThreadPool::Workers;
  const BackendSetup& setup = processors_.setup();
  if (!backend_) {
    backend_ = std::make_unique<CpuBackend>(cpu::kernels_for(setup.isa), setup.threads, setup.cache_types, std::nullopt,
                                            borrows_threads() ? Workers::borrowed : Workers::own);
  }
  return *backend_;
}

HostOps::HostOps(const Graph& graph, Processors& processors, Host& host) : host_(host) {
  for (const Op& op : graph.ops()) {
    if (!stays_in_ram(graph, op, processors)) continue;
    Call& call = calls_[&op];
    call.owner = this;
    call.stage = host.backend().compile(graph_of_op(graph, op));
    call.result = graph.shape(op.result);
    call.operands = static_cast<int>(op.operands.size());
  }
}

// With one task, ggml wakes none of its threads.
ggml_tensor* HostOps::add(ggml_context* context, const Op& op, std::vector<ggml_tensor*> operands) {
  Call& call = calls_.at(&op);
  return ggml_custom_4d(context, GGML_TYPE_F32, call.result.width, operands[0]->ne[1], 1, 1, operands.data(),
                        call.operands, on_thread, host_.borrows_threads() ? GGML_N_TASKS_MAX : 1, &call);
}

void HostOps::begin_pass(std::span<const Placement> rows, const std::vector<Token>& tokens) {
  rows_ = rows.size();
  selected_ = std::ranges::count(rows, true, &Placement::wants_output);
  tokens_ = tokens;
  error_ = nullptr;
  for (auto& [op, call] : calls_) call.is_over = false;
}

void HostOps::end_pass() {
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

// Every thread that ggml has awake comes here, however many tasks the op has.
void HostOps::on_thread(ggml_tensor* result, int thread, int /*threads*/, void* data) noexcept {
  Call& call = *static_cast<Call*>(data);
  HostOps& ops = *call.owner;
  cpu::ThreadPool& pool = ops.host_.backend().pool();
  const bool borrows = ops.host_.borrows_threads();
  if (thread > 0) {
    if (borrows && thread < pool.size()) pool.assist(thread, call.is_over);
    return;
  }
  try {
    if (!ops.error_) ops.compute(call, result);
  } catch (...) {
    ops.error_ = std::current_exception();
  }
  if (ops.error_) std::memset(result->data, 0, ggml_nbytes(result));  // ggml goes on to the end of the pass
  if (borrows) pool.dismiss(call.is_over);
}

void HostOps::compute(const Call& call, ggml_tensor* result) const {
  const size_t rows = call.result.selected ? selected_ : rows_, width = call.result.width;
  Values input{.tokens = tokens_};
  for (int index = 0; index < call.operands; ++index) {
    const ggml_tensor* operand = result->src[index];
    const auto* numbers = static_cast<const float*>(operand->data);
    input.blocks[std::to_string(index)] = {static_cast<int>(operand->ne[0]),
                                           std::vector<float>(numbers, numbers + rows * operand->ne[0])};
  }
  const Values output = call.stage->extend({}, std::move(input)).get();
  auto* out = static_cast<float*>(result->data);
  std::ranges::copy(output.blocks.at(kHostResult).data, out);
  // Padding repeats the last row, here as everywhere.
  for (size_t row = rows; row < result->ne[1]; ++row) std::copy_n(out + (rows - 1) * width, width, out + row * width);
}

}  // namespace hunch::ggml
