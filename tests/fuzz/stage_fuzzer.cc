// Messages to a stage with a tiny model. The first byte says how far its ring has formed, and each message is a byte
// for its kind, a byte for its length, and its bytes. A fault must be a hunch::Error, and all that the stage sends must
// pass its reader's checks. No socket is opened.

#include <cstdlib>
#include <list>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "distributed/ring/executor.h"
#include "fuzz/scratch_folder.h"
#include "models/architecture.h"
#include "support/random_model.h"

namespace {

using namespace hunch;
using namespace hunch::ring;

constexpr int kWidth = 32;
constexpr int kLayers = 3;

class TinyLayers final : public Layers {
 public:
  const Facts& facts() const override { return facts_; }
  bool has_changed() const override { return false; }
  planner::Machine machine() override { return {credit_bytes(kWidth, kLayers), 1}; }
  uint64_t hash(int layer) override { return facts_.demand.layers.at(layer).weights; }
  int tap_width(const Taps& taps, int end) const override { return model_->tap_width(taps, end); }
  std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress&) override {
    return backend_.compile_local(model_->layers(first, end, taps));
  }

 private:
  static gguf::Reader open_model() {
    const auto path = test::scratch_folder() / "model";
    test::RandomModel{.layers = kLayers, .width = kWidth, .heads = 2, .kv_heads = 1, .hidden = 32}.write(path);
    return gguf::Reader(path);
  }

  Facts facts_{.width = kWidth, .demand = {.layers = std::vector<planner::Demand::Layer>(kLayers, {100, 1})}};
  gguf::Reader file_ = open_model();
  std::unique_ptr<Architecture> model_ = open_architecture(file_);
  CpuBackend backend_{cpu::portable::kernels(), 1};
  std::unique_ptr<Stage> weights_ = backend_.compile(model_->layers(0, kLayers));  // so that they load only once
};

// The stage's end of a link.
class Tap final : public Link {
 public:
  Tap(Call call, Handlers& handlers) : call_(call), handlers_(handlers) {}

  void start(Handlers handlers) override { handlers_ = std::move(handlers); }
  void close(const Error&) override {}
  void send(std::string message) override try {
    if (message.empty() && !is_sender) return;
    if (call_ == Call::control) return void(read_report(message));
    if (call_ == Call::answers ? read_answer(message, kWidth) : read_work(message, kWidth)) return;
    echo_ = std::jthread([this] { handlers_.on_message(""); });  // `send` must not run a handler
  } catch (const Error&) {
    std::abort();
  }

  bool is_sender = true;

 private:
  Call call_;
  Handlers& handlers_;
  std::jthread echo_;
};

// Answers a stage's requests for pieces with one message, over and over.
void deliver(const std::string& message) {
  struct Supply final : Link {
    explicit Supply(const std::string& delivery) : answer(delivery) {}
    void start(Handlers given) override { handlers = std::move(given); }
    void close(const Error&) override {}
    void send(std::string request) override {
      read_request(request);
      threads.emplace_back([this] {  // `send` must not run a handler
        try {
          handlers.on_message(answer);
        } catch (const Error& cause) {
          handlers.on_close(cause);
        }
      });
    }

    std::string answer;
    Handlers handlers;
    std::list<std::jthread> threads;
  };
  constexpr double kNever = 1e6;
  Fetcher fetcher(std::make_unique<Supply>(message));
  std::vector<Piece> pieces;
  fetcher.list(std::vector<uint32_t>{0, 1}, kNever, [&](Piece piece) { pieces.push_back(std::move(piece)); });
  fetcher.fetch(pieces, kNever, [](const Piece& piece, std::string_view bytes) {
    if (bytes.size() > piece.size || !is_hexadecimal(piece.digest, kDigestDigits)) std::abort();
  });
}

class Rig final : public Network {
 public:
  explicit Rig(Layers& layers)
      : executor_(*session_, layers, *this, timeouts_, {[](std::string_view) {}, [](bool) {}}) {
    session_->start([](const auto&, const auto&) {});
    auto work_link = std::make_unique<Tap>(Call::work, work_);
    work_link->is_sender = false;
    session_->accept(Call::work, std::move(work_link));
    session_->accept(Call::answers, std::make_unique<Tap>(Call::answers, senders_.emplace_back()));
  }

  std::unique_ptr<Link> dial(const Endpoint&, Call call, const std::string&) override {
    return std::make_unique<Tap>(call, senders_.emplace_back());
  }

  void form(bool is_last) {
    wire::Order next;
    next.mutable_hello();
    order(next.SerializeAsString());
    next.mutable_load()->set_first(is_last ? 2 : 1);
    next.mutable_load()->set_end(is_last ? 3 : 2);
    order(next.SerializeAsString());
    next.mutable_connect()->set_machines(3);
    if (!is_last) {
      next.mutable_connect()->mutable_next()->set_address("127.0.0.1:1");
      next.mutable_connect()->mutable_next()->set_ticket(session_->ticket());
    }
    order(next.SerializeAsString());
    perform();
  }

  void order(const std::string& message) {
    control_.on_message(message);
    jobs_ += read_order(message).has_cancel() ? 0 : 1;
  }

  void work(const std::string& message) {
    work_.on_message(message);
    if (!read_work(message, kWidth)) return;
    ++jobs_;
    ++serial_;
  }

  // Adds the serial number and the rows, which chance would seldom get right.
  void header(const std::string& bytes) {
    wire::Header header;
    if (!header.ParseFromString(bytes)) return;
    header.set_serial(serial_ + 1);
    wire::Parcel parcel;
    parcel.set_header(header.SerializeAsString());
    if (!header.is_skipped()) parcel.mutable_rows()->assign(sizeof(float) * kWidth * header.ids_size(), bytes.size());
    work(parcel.SerializeAsString());
  }

  void perform() {
    for (; jobs_ > 0; --jobs_) {
      if (std::optional<Session::Job> job = session_->take_job()) executor_.perform(std::move(*job));
    }
  }

 private:
  const Timeouts timeouts_;
  Link::Handlers control_;
  Link::Handlers work_;
  std::list<Link::Handlers> senders_;
  std::shared_ptr<Session> session_ = std::make_shared<Session>(std::make_unique<Tap>(Call::control, control_));
  Executor executor_;
  int jobs_ = 0;
  uint64_t serial_ = 0;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static TinyLayers layers;
  if (size == 0) return 0;
  Rig rig(layers);
  if (data[0] % 3 > 0) rig.form(data[0] % 3 == 1);
  try {
    for (size_t at = 1; at + 2 <= size; at += 2 + data[at + 1]) {
      const std::string message(reinterpret_cast<const char*>(data) + at + 2,
                                std::min<size_t>(data[at + 1], size - at - 2));
      const int kind = data[at] % 8;
      if (kind == 0) rig.order(message);
      if (kind == 1) rig.work(message);
      if (kind == 2) rig.header(message);
      if (kind == 3) rig.perform();  // until now, cancels could overtake
      if (kind == 4) read_report(message);
      if (kind == 5) read_answer(message, kWidth);
      if (kind == 6) read_request(message);
      if (kind == 7) deliver(message);
    }
    rig.perform();
  } catch (const Error&) {  // it would end the session
  }
  return 0;
}
