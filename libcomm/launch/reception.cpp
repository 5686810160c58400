#include "libcomm/launch/reception.hpp"

#include <sys/socket.h>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail::launcher {
namespace {

/// The process that made the socket pair, as this PID namespace numbers it.
int maker_of(const descriptor& socket) {
  ucred maker{};
  socklen_t size = sizeof maker;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &maker, &size);
  return maker.pid;
}

}  // namespace

reception::reception(event_loop& loop, int size, listener hooks)
    : loop_{loop},
      hooks_{std::move(hooks)},
      invitation_{.door = random_value<std::uint64_t>(), .token = random_value<secret_key>()},
      door_{open_door(invitation_.door)},
      shared_socket_{checked_descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket")},
      welcome_{size, usable_cpus(), random_value<secret_key>()},
      seats_(size),
      records_(size) {
  invitation_.socket = shared_socket_.get();
  invitation_.socket_inode = inode_of_descriptor(shared_socket_.get());
  loop_.descriptors.watch(door_.get(), EPOLLIN, *this);
}

std::string reception::invitation_for(int rank) const {
  auto personal = invitation_;
  personal.rank = rank;
  return personal.encode();
}

void reception::catch_up(int rank) {
  auto& members = seats_[rank].members;
  for (auto next = members.begin(); next != members.end();) serve(*next++);
}

void reception::rank_ended(int rank, const std::string& how) {
  rule_out_exchange({rank}, {errc::peer_lost, name_ranks({rank}) + " " + how + " before the job had started"});
}

void reception::on_ready(int fd, std::uint32_t events) {
  if (fd == door_.get()) return on_knock();
  member& guest = *member_of_fd_.at(fd);
  guest.link.flush();
  if ((events & EPOLLOUT) != 0 && !guest.link.has_unsent()) watch(guest);
  serve(guest);
}

void reception::on_knock() {
  auto caller = answer_door(door_.get(), invitation_.token);
  if (!caller || caller->rank < 0 || caller->rank >= welcome_.size) return;
  const bool admitted = hooks_.admit(caller->rank, maker_of(caller->socket));
  channel link{std::move(caller->socket), max_record_size};
  auto& place = seats_[caller->rank];
  if (!admitted && place.ever_taken) return link.send(channel_topic::outsider);
  if (!admitted) {
    const auto text = "the wrapper of " + name_ranks({caller->rank}) + " has ended: it must wait for its program";
    return link.send(channel_topic::failure, encode_failure({errc::refused, text}));
  }
  link.send(channel_topic::welcome, bytes_of(welcome_));
  place.ever_taken = true;
  ++place.goodbyes_owed;
  watch(place.members.emplace_back(member{caller->rank, std::move(link)}));
}

void reception::watch(member& guest) {
  member_of_fd_[guest.link.fd()] = &guest;
  loop_.descriptors.watch(guest.link.fd(), guest.link.has_unsent() ? EPOLLIN | EPOLLOUT : EPOLLIN, *this);
}

void reception::serve(member& guest) {
  while (auto message = guest.link.receive())
    if (!handle(guest, std::move(*message))) return dismiss(guest);
  if (guest.link.closed()) dismiss(guest);
}

/// False if the channel has served its purpose, or is misused.
bool reception::handle(member& guest, start_message message) {
  switch (message.kind) {
    case channel_topic::record:
      if (guest.exchanged || seats_[guest.rank].waiting != nullptr) return false;
      take_record(guest, std::move(message.body));
      return true;
    case channel_topic::overdue: {
      if (seats_[guest.rank].waiting != &guest) return true;  // The answer is on its way.
      std::vector<int> missing;
      for (int rank = 0; rank < welcome_.size; ++rank)
        if (seats_[rank].waiting == nullptr) missing.push_back(rank);
      rule_out_exchange(missing, {errc::timed_out, late_ranks_text(missing, text_of(message.body))});
      return true;
    }
    case channel_topic::goodbye:
      if (!std::exchange(guest.said_goodbye, true)) --seats_[guest.rank].goodbyes_owed;
      hooks_.left(guest.rank);
      return true;
    case channel_topic::abort: hooks_.aborted(guest.rank, byte_reader{message.body}.get<std::int32_t>()); return true;
    default: return false;
  }
}

void reception::take_record(member& guest, bytes record) {
  seats_[guest.rank].waiting = &guest;
  records_[guest.rank] = std::move(record);
  ++waiting_;
  if (!obstacle_.ok()) return refuse_waiting();
  if (waiting_ < seats_.size()) return;
  answer_waiting(channel_topic::table, encode_table(records_));
  welcome_.job_key = random_value<secret_key>();
}

void reception::dismiss(member& guest) {
  const int rank = guest.rank;
  const bool in_good_order = guest.exchanged && guest.said_goodbye;
  auto& place = seats_[rank];
  if (place.waiting == &guest) {
    place.waiting = nullptr;
    --waiting_;
  }
  loop_.descriptors.unwatch(guest.link.fd());
  member_of_fd_.erase(guest.link.fd());
  place.members.remove_if([&](const member& other) { return &other == &guest; });
  if (in_good_order) return;
  hooks_.left(rank);
  rank_ended(rank, "left");
}

void reception::rule_out_exchange(std::vector<int> culprits, status why) {
  if (!obstacle_.ok()) return;
  obstacle_ = std::move(why);
  culprits_ = std::move(culprits);
  if (waiting_ != 0) refuse_waiting();
}

void reception::refuse_waiting() {
  if (!culprits_.empty()) hooks_.start_failed(std::exchange(culprits_, {}), obstacle_);
  answer_waiting(channel_topic::failure, encode_failure(obstacle_));
}

void reception::answer_waiting(channel_topic kind, bytes_view body) {
  for (auto& place : seats_) {
    member* guest = std::exchange(place.waiting, nullptr);
    if (guest == nullptr) continue;
    guest->exchanged = true;
    guest->link.send(kind, body);
    if (guest->link.has_unsent()) watch(*guest);
  }
  waiting_ = 0;
}

}  // namespace comm::detail::launcher
