#include "backends/cpu/plan.h"

#include <algorithm>

#include "backends/block_convolution.h"
#include "backends/cpu/attention_step.h"
#include "backends/cpu/experts_step.h"
#include "backends/cpu/full_attention_step.h"
#include "backends/cpu/matmul_step.h"
#include "backends/cpu/picked_linear_step.h"
#include "backends/cpu/recurrence.h"
#include "backends/cpu/row_cache_steps.h"
#include "backends/cpu/row_step.h"

namespace hunch::cpu {
namespace {

// Walks the ops in order. An op is fused into its readers when they can all apply it as they read (a norm into matmuls,
// a rotation into attention), or into its producer (a residual add into a matmul). Linears of one input are joined.
class Planner {
 public:
  Planner(const Graph& graph, WeightStore& weights)
      : graph_(graph), weights_(weights), readers_(graph.shapes().size()), deferred_(graph.shapes().size()) {
    plan_.shapes = graph.shapes();
    for (const Op& op : graph.ops()) {
      for (const Value operand : op.operands) readers_[operand.id].push_back(&op);
    }
  }

  Plan finish() && {
    for (const Op& op : graph_.ops()) {
      if (std::find(absorbed_.begin(), absorbed_.end(), &op) != absorbed_.end()) continue;
      std::visit([&](const auto& kind) { add(kind, op); }, op.kind);
    }
    assign_buffers();
    return std::move(plan_);
  }

 private:
  struct Access {
    std::vector<Value> reads;
    std::vector<Value> writes;
  };

  void add(const op::Input& /*kind*/, const Op& /*op*/) {}
  void add(const op::Output& /*kind*/, const Op& /*op*/) {}

  void add(const op::Embed& embed, const Op& op) {
    emit_rows(op, [table = &weights_.request(embed.table), embed](const Pass& pass, int row, float* out) {
      if (const std::vector<float>* given = given_row(embed, pass.input, row))
        return void(std::ranges::copy(*given, out));
      table->unpack_row(pass.input.tokens[row], out);
      if (embed.scale != 1) pass.kernels.scale(out, embed.scale, 1, table->inputs(), out);
    });
  }

  void add(const op::RmsNorm& norm, const Op& op) {
    if (norm.width == graph_.shape(op.result).width && defer_to<op::Linear, op::GatedFfn>(op)) return;
    emit_rows(op, [x = op.operands[0], gain = norm.read_gain(), width = norm.width, epsilon = norm.epsilon](
                      const Pass& pass, int row, float* out) {
      for (int at = 0; at < pass.width(x); at += width)
        pass.kernels.rms_norm(pass.row(x, row) + at, &gain[at % gain.size()], epsilon, width, out + at);
    });
  }

  void add(const op::LayerNorm& norm, const Op& op) {
    emit_rows(op, [x = op.operands[0], gain = norm.gain.read_floats(), bias = norm.read_bias(), epsilon = norm.epsilon](
                      const Pass& pass, int row, float* out) {
      pass.kernels.layer_norm(pass.row(x, row), gain.data(), bias.data(), epsilon, pass.width(x), out);
    });
  }

  void add(const op::Rotate& rotate, const Op& op) {
    const int head_width = graph_.ropes()[rotate.rope].head_width;
    const auto rotates_as_it_reads = [&](const Op* reader) {
      const auto* write = std::get_if<op::KvWrite>(&reader->kind);
      const auto* attention = std::get_if<op::Attention>(&reader->kind);
      if (attention == nullptr && (write == nullptr || reader->operands[1] == op.result)) return false;
      return graph_.caches()[(write != nullptr ? write->cache : attention->cache).id].head_width == head_width;
    };
    const auto& readers = readers_[op.result.id];
    if (std::all_of(readers.begin(), readers.end(), rotates_as_it_reads) && defer_to<op::KvWrite, op::Attention>(op))
      return;
    emit_rows(op, [x = Heads{op.operands[0], rotate.rope}, head_width](const Pass& pass, int row, float* out) {
      for (int head = 0; head < pass.width(x.value) / head_width; ++head)
        x.read(pass, row, head, head_width, out + head * head_width);
    });
  }

  void add(const op::KvWrite& write, const Op& op) {
    const Heads keys = heads(op.operands[0]);
    emit(kv_write_step(keys, op.operands[1], write.cache), {{keys.value, op.operands[1]}, {}});
  }

  void add(const op::Attention& attention, const Op& op) {
    const Heads queries = heads(op.operands[0]);
    emit(attention_step(queries, attention, op.result), {{queries.value}, {op.result}});
  }

  void add(const op::FullAttention& /*kind*/, const Op& op) { emit_op(full_attention_step(op), op); }
  void add(const op::RowWrite& /*kind*/, const Op& op) { emit(row_write_step(op), {op.operands, {}}); }
  void add(const op::RowAttention& /*kind*/, const Op& op) { emit_op(row_attention_step(op), op); }
  void add(const op::BestBlocks& /*kind*/, const Op& op) { emit_op(best_blocks_step(op), op); }

  void add(const op::GroupedLinear& linear, const Op& op) {
    emit_op(grouped_matmul_step(weights_.request(linear.weight), linear.groups, op.operands[0], op.result), op);
  }

  void add(const op::Linear& linear, const Op& op) {
    std::vector<Matmul::Target> targets;
    for (const Op* sibling : readers_[op.operands[0].id]) {
      const auto* other = std::get_if<op::Linear>(&sibling->kind);
      if (other == nullptr || other->weight.type != linear.weight.type) continue;
      targets.push_back(target(*other, sibling->result, op));
      absorbed_.push_back(sibling);
    }
    emit_matmul(op.operands[0], std::move(targets));
  }

  void add(const op::GatedFfn& ffn, const Op& op) {
    const ValueShape hidden_shape{static_cast<int>(ffn.gate.rows()), graph_.shape(op.result).selected};
    const PackedMatrix* gate = &weights_.request(ffn.gate);
    const PackedMatrix* up = &weights_.request(ffn.up);
    const Value hidden = new_value(hidden_shape);
    if (gate->type() == up->type()) {
      emit_matmul(op.operands[0], {{.matrix = gate, .up = up, .activation = ffn.activation, .result = hidden}});
    } else {
      const Op parts{ffn, {new_value(hidden_shape), new_value(hidden_shape)}, hidden};
      emit_matmul(op.operands[0], {{.matrix = gate, .result = parts.operands[0]}});
      emit_matmul(op.operands[0], {{.matrix = up, .result = parts.operands[1]}});
      add(op::Gate{ffn.activation}, parts);
    }
    emit_matmul(hidden, {target({ffn.down}, op.result, op)});
  }

  void add(const op::Experts& /*kind*/, const Op& op) { emit_op(experts_step(graph_, op, weights_), op); }
  void add(const op::DeltaNet& /*kind*/, const Op& op) { emit_op(delta_net_step(op), op); }
  void add(const op::Scan& /*kind*/, const Op& op) { emit_op(scan_step(op), op); }

  void add(const op::RowWise& /*kind*/, const Op& op) {
    const auto open_table = [&](const gguf::Tensor& tensor) -> scalar::TableReader {
      return [table = &weights_.request(tensor)](int row, float* out) { table->unpack_row(row, out); };
    };
    emit_op(row_wise_step(op, scalar::row_function(graph_, op, open_table)), op);
  }

  void add(const op::Gate& gate, const Op& op) {
    emit_rows(op, [gates = op.operands[0], x = op.operands[1], gate](const Pass& pass, int row, float* out) {
      const int run = pass.width(x) / pass.width(gates);
      for (int i = 0; run > 1 && i < pass.width(gates); ++i) std::fill_n(out + i * run, run, pass.row(gates, row)[i]);
      pass.kernels.gate(gate.activation, run > 1 ? out : pass.row(gates, row), pass.row(x, row), pass.width(x), out);
    });
  }

  void add(const op::Activate& kind, const Op& op) {
    emit_rows(op, [x = op.operands[0], kind](const Pass& pass, int row, float* out) {
      pass.kernels.gate(kind.activation, pass.row(x, row), nullptr, pass.width(x), out);
    });
  }

  void add(const op::SoftCap& cap, const Op& op) {
    emit_rows(op, [x = op.operands[0], cap](const Pass& pass, int row, float* out) {
      pass.kernels.soft_cap(pass.row(x, row), cap.limit, pass.width(x), out);
    });
  }

  void add(const op::Columns& columns, const Op& op) {
    const int runs = graph_.shape(op.result).width / columns.width;
    emit_rows(op, [x = op.operands[0], columns, runs](const Pass& pass, int row, float* out) {
      for (int run = 0; run < runs; ++run)
        out = std::copy_n(pass.row(x, row) + columns.first + run * columns.period, columns.width, out);
    });
  }

  void add(const op::Add& /*kind*/, const Op& op) { emit_pairwise(op, std::plus()); }

  void add(const op::Scale& scale, const Op& op) {
    emit_pairwise(op, [factor = scale.factor](float a, float /*a again*/) { return a * factor; });
  }

  void add(const op::SelectRows& /*kind*/, const Op& op) {
    emit_rows(op, [x = op.operands[0]](const Pass& pass, int row, float* out) {
      std::copy_n(pass.row(x, pass.selected[row]), pass.width(x), out);
    });
  }

  void add(const op::MergeRows& /*kind*/, const Op& op) {
    emit_rows(op, [all = op.operands[0], selected = op.operands[1]](const Pass& pass, int row, float* out) {
      const size_t index = std::ranges::lower_bound(pass.selected, row) - pass.selected.begin();
      std::copy_n(pass.rows[row].wants_output ? pass.row(selected, index) : pass.row(all, row), pass.width(all), out);
    });
  }

  void add(const op::Concat& concat, const Op& op) {
    emit_rows(op, [parts = op.operands, runs = concat.runs](const Pass& pass, int row, float* out) {
      for (int run = 0; run < runs; ++run) {
        for (const Value part : parts) {
          const int width = pass.width(part) / runs;
          out = std::copy_n(pass.row(part, row) + run * width, width, out);
        }
      }
    });
  }

  void add(const op::PickedLinear& picked, const Op& op) {
    emit(picked_linear_step(picked, op.operands[0], op.result, weights_), {op.operands, {op.result}});
  }

  void add(const op::BlockConvolution& convolution, const Op& op) {
    emit_rows(op, [x = op.operands[0], terms = op.operands[1], base = convolution.base.read_floats(),
                   group = convolution.group](const Pass& pass, int row, float* out) {
      const int taps = taps_within_block(pass.rows, pass.selected[row], static_cast<int>(base.size()) / pass.width(x));
      convolve_block(
          base, group, pass.row(terms, row), taps, [&](int tap) { return pass.row(x, row - tap); },
          std::span(out, pass.width(x)));
    });
  }

  // Leaves `op` to its readers if they are all of these kinds.
  template <class... Kinds>
  bool defer_to(const Op& op) {
    const auto& readers = readers_[op.result.id];
    const auto fits = [](const Op* reader) { return (std::holds_alternative<Kinds>(reader->kind) || ...); };
    if (!std::all_of(readers.begin(), readers.end(), fits)) return false;
    deferred_[op.result.id] = &op;
    return true;
  }

  Heads heads(Value x) const {
    const Op* rotate = deferred_[x.id];
    return rotate == nullptr ? Heads{x} : Heads{rotate->operands[0], std::get<op::Rotate>(rotate->kind).rope};
  }

  // Takes over what alone reads `result`: an activation, or an add if its other operand exists by the time of
  // `current`.
  Matmul::Target target(const Projection& projection, Value result, const Op& current) {
    Matmul::Target fused{
        .matrix = &weights_.request(projection.weight), .bias = projection.read_bias(), .result = result};
    const auto& readers = readers_[result.id];
    if (const auto* kind = readers.size() == 1 ? std::get_if<op::Activate>(&readers[0]->kind) : nullptr) {
      absorbed_.push_back(readers[0]);
      fused.activation = kind->activation;
      fused.result = readers[0]->result;
    }
    if (readers.size() != 1 || !std::holds_alternative<op::Add>(readers[0]->kind)) return fused;
    const Op& sum = *readers[0];
    const Value other = sum.operands[sum.operands[0] == result ? 1 : 0];
    if (other.id >= current.result.id) return fused;
    absorbed_.push_back(&sum);
    fused.residual = other;
    fused.result = sum.result;
    return fused;
  }

  Value new_value(ValueShape shape) {
    plan_.shapes.push_back(shape);
    readers_.emplace_back();
    deferred_.push_back(nullptr);
    return Value{static_cast<int>(plan_.shapes.size()) - 1};
  }

  void emit_matmul(Value input, std::vector<Matmul::Target> targets) {
    Matmul matmul{input, std::nullopt, std::move(targets)};
    if (const Op* deferred = deferred_[input.id]) {
      const auto& norm = std::get<op::RmsNorm>(deferred->kind);
      matmul.input = deferred->operands[0];
      matmul.norm = {norm.read_gain(), norm.epsilon};
    }
    Access access{{matmul.input}, {}};
    for (const Matmul::Target& each : matmul.targets) {
      if (each.residual) access.reads.push_back(*each.residual);
      access.writes.push_back(each.result);
    }
    emit(matmul_step(std::move(matmul)), std::move(access));
  }

  template <class Function>
  void emit_pairwise(const Op& op, Function function) {
    emit_rows(op, [a = op.operands.front(), b = op.operands.back(), function](const Pass& pass, int row, float* out) {
      std::transform(pass.row(a, row), pass.row(a, row + 1), pass.row(b, row), out, function);
    });
  }

  void emit_rows(const Op& op, RowStep::Function function) {
    emit_op(std::make_unique<RowStep>(op.result, std::move(function)), op);
  }

  void emit_op(std::unique_ptr<Step> step, const Op& op) { emit(std::move(step), {op.operands, {op.result}}); }

  void emit(std::unique_ptr<Step> step, Access access) {
    plan_.steps.push_back(std::move(step));
    accesses_.push_back(std::move(access));
  }

  // A value takes a buffer of its width that no live value holds. Outputs are written where the caller gets them.
  void assign_buffers() {
    std::vector<size_t> last_read(plan_.shapes.size());
    for (size_t step = 0; step < accesses_.size(); ++step) {
      for (const Value value : accesses_[step].reads) last_read[value.id] = step;
    }
    plan_.buffer_of.assign(plan_.shapes.size(), Plan::kNoBuffer);
    std::vector<size_t> busy_until;
    for (size_t step = 0; step < accesses_.size(); ++step) {
      for (const Value value : accesses_[step].writes) {
        const auto is_output = [](const Op* reader) { return std::holds_alternative<op::Output>(reader->kind); };
        if (std::any_of(readers_[value.id].begin(), readers_[value.id].end(), is_output)) continue;
        const int width = plan_.shapes[value.id].width;
        int buffer = 0;
        while (buffer < busy_until.size() && (busy_until[buffer] >= step || plan_.buffer_widths[buffer] != width))
          ++buffer;
        if (buffer == busy_until.size()) {
          busy_until.emplace_back();
          plan_.buffer_widths.push_back(width);
        }
        busy_until[buffer] = std::max(step, last_read[value.id]);
        plan_.buffer_of[value.id] = buffer;
      }
    }
  }

  const Graph& graph_;
  WeightStore& weights_;
  std::vector<std::vector<const Op*>> readers_;  // by value
  std::vector<const Op*> deferred_;              // by value: the op that its readers must apply, if any
  std::vector<const Op*> absorbed_;              // done by an earlier step
  std::vector<Access> accesses_;                 // by step
  Plan plan_;
};

}  // namespace

Plan make_plan(const Graph& graph, WeightStore& weights) { return Planner(graph, weights).finish(); }

}  // namespace hunch::cpu
