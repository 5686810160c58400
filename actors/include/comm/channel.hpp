// Channels between plans and actors. <comm/pipeline.hpp> includes it; see docs/pipelines.md.
#pragma once

#include <comm/stream.hpp>

namespace comm {
namespace detail {

void read_channel(caf::event_based_actor* self, const team& members, stage_spec sink,
                  std::function<void(status)> ended);
std::shared_ptr<feed> write_channel(caf::event_based_actor* self, const team& members, const std::string& name,
                                    item_type type, std::function<void()> on_room, std::function<void(status)> ended);
bool push_item(feed* into, const std::function<void(batch&)>& deposit);
void close_feed(feed* into);

}  // namespace detail

/// An actor's end of a channel, for that actor's handlers. A copy is the same end.
template <class T>
class channel_writer {
public:
  /// No end: every call on it throws.
  channel_writer() = default;

  /// False means that the credit is used up: the item is taken, and more may be sent when `on_room` is called. Once
  /// the stream has failed or been stopped, it drops the item and gives false. Throws `comm::error` after `close`.
  bool send(T item) const {
    return detail::push_item(feed_.get(),
                             [&](detail::batch& out) { detail::items_in<T>(out).push_back(std::move(item)); });
  }
  /// The end of the stream follows the last item.
  void close() const { detail::close_feed(feed_.get()); }

private:
  friend class channel<T>;

  explicit channel_writer(std::shared_ptr<detail::feed> into) : feed_{std::move(into)} {}

  std::shared_ptr<detail::feed> feed_;
};

/// Joins one writer to one reader anywhere in the job, by name. Each is a plan or an actor, and waits for the other.
template <class T>
class channel {
public:
  static_assert(detail::codec::check_received<T> && !detail::codec::only_local<T>,
                "comm pipeline: a channel's items must be able to travel between ranks");

  /// Both ends give the same name.
  explicit channel(std::string name) : name_{std::move(name)} {}

  /// As it was given.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// The start of a plan. The stage has the channel's name.
  stream<T> source(stage_options options = {}) const {
    return detail::stream_access::after<T>(
        {name_, detail::stage_kind::channel_in, std::move(options), detail::item_type_of<T>()});
  }

  /// Calls `on_item` in `self`, as a sink would be called, and then `ended`. Credit returns when `on_item` has.
  template <class F>
  void read(caf::event_based_actor* self, const team& members, F on_item, std::function<void(status)> ended) const {
    detail::read_channel(self, members, source().sink_stage("reader of " + name_, std::move(on_item), {}),
                         std::move(ended));
  }

  /// Calls `on_room` in `self` once at the start, and again after each `send` that gave false. Calls `ended` when the
  /// reader has taken all, has stopped early (`errc::cancelled`) or has failed. `self` must live until then.
  channel_writer<T> write(caf::event_based_actor* self, const team& members,
                          std::function<void(const channel_writer<T>&)> on_room,
                          std::function<void(status)> ended) const {
    const auto end = std::make_shared<std::weak_ptr<detail::feed>>();
    auto into = detail::write_channel(
        self, members, name_, detail::item_type_of<T>(),
        [end, on_room = std::move(on_room)] {
          if (auto living = end->lock()) on_room(channel_writer<T>{std::move(living)});
        },
        std::move(ended));
    *end = into;
    return channel_writer<T>{std::move(into)};
  }

private:
  std::string name_;
};

}  // namespace comm
