#include "transports/self/self.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t max_frame = (std::size_t{64} << 10) + 64;
constexpr std::size_t capacity = 4 * max_frame;

class self_driver final : public driver, link {
public:
  explicit self_driver(const driver_context& context) : context_{context} {}

  [[nodiscard]] driver_traits describe() const override {
    return {.name = "self", .max_frame = max_frame, .latency = {}, .bytes_per_second = 10e9, .never_holds = true};
  }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& peer) const override {
    return peer.id == context_.self.id ? status{} : status{errc::unreachable, "it is another worker"};
  }
  link* as_link() noexcept override { return this; }

  std::size_t poll() override {
    if (filling_.view().empty()) return 0;
    std::swap(filling_, delivering_);
    std::size_t frames = 0;
    for (byte_reader in{delivering_.view()}; !in.rest().empty(); ++frames)
      context_.events.on_frame(peer_, in.get_block());
    delivering_.clear();
    if (std::exchange(was_full_, false)) context_.events.on_drained(peer_);
    return frames;
  }

  bool arm() override { return filling_.view().empty(); }

private:
  void connect(int peer, const worker_address& /*address*/) override { peer_ = peer; }

  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    if (peer != peer_) return send_result::full;
    was_full_ = filling_.view().size() >= capacity;
    if (was_full_) return send_result::full;
    filling_.put(static_cast<std::uint32_t>(head.size() + body.size()));
    filling_.put_raw(head);
    filling_.put_raw(body);
    return send_result::sent;
  }

  void close(int peer) override {
    if (peer != peer_) return;
    peer_ = -1;
    filling_ = {};
    delivering_ = {};
    was_full_ = false;
  }

  driver_context context_;
  int peer_ = -1;
  byte_writer filling_;
  byte_writer delivering_;
  bool was_full_ = false;
};

}  // namespace

std::unique_ptr<driver> make_self_driver(const driver_context& context) {
  return std::make_unique<self_driver>(context);
}

driver_entry self_driver_entry() {
  return {.name = "self",
          .order = 0,
          .always = true,
          .is_link = true,
          .default_use = [](const driver_situation&) { return driver_use::yes; },
          .make = make_self_driver};
}

}  // namespace comm::detail
