#include "actors/sources/io_actor.hpp"

#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"

namespace comm::detail {
namespace {

class io_task final : public task {
public:
  io_task(actor_ref<io_actor> actor, std::function<void(request_state&)> begin)
      : actor_{*actor}, hold_{std::move(actor)}, begin_{std::move(begin)} {}

  void start(request_state& self) override {
    name_ = self.make_ticket();
    // The actor ends its requests before it goes, and a finished request may outlive the worker.
    const auto hold = std::exchange(hold_, {});
    tell<&loop_actor::perform>(*hold, [&self, begin = std::move(begin_)] { begin(self); });
  }

  void interrupt(errc why) override { tell<&io_actor::interrupt>(actor_, ticket{name_}, why); }
  [[nodiscard]] std::string_view title() const override { return actor_.title(); }

private:
  io_actor& actor_;
  actor_ref<io_actor> hold_;
  std::function<void(request_state&)> begin_;
  ticket name_;
};

}  // namespace

io_actor::io_actor(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)}, node_{*owner} {}

bool io_actor::is_wanted() const noexcept {
  return node_.is_open() && !abandoned_.load(std::memory_order_relaxed);
}

void io_actor::retire() {
  stop();
  // It lives until the worker has taken it out of the loop, and beyond the turn that it may be in.
  tell<&loop_actor::perform>(node_.worker(), [this, self = actor_ref{*this}] { home().post([self] {}); });
}

void perform_in_worker(node& home, const std::function<void()>& action) {
  home.enter();
  tell<&loop_actor::perform>(home.worker(), action);
}

io_handle::~io_handle() {
  actor_->abandon();
  // The call holds the actor, which may be in the handler that is dropping this.
  perform([actor = actor_] { actor->retire(); });
}

const io_handle& io_handle::of(const std::shared_ptr<io_handle>& handle, const char* what) {
  if (!handle) throw error{errc::invalid_argument, std::string{"this "} + what + " is empty"};
  return *handle;
}

node& io_handle::home() const noexcept {
  return *static_cast<node*>(members_.home);
}

void io_handle::perform(std::function<void()> action) const {
  perform_in_worker(home(),
                    [actor = actor_, action = std::move(action)] { tell<&loop_actor::perform>(*actor, action); });
}

request_state* io_handle::request(std::function<void(request_state&)> begin) const {
  return make_task(members_, std::make_unique<io_task>(actor_, std::move(begin)));
}

}  // namespace comm::detail
