#pragma once

#include <comm/peer.hpp>

#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

struct peer_access {
  static peer make(const team& home, int number, std::string address) {
    peer made;
    made.home_ = home;
    made.identity_ = {number, reinterpret_cast<std::uintptr_t>(&worker_frontend::of(home))};
    if (!worker_frontend::of(home).worker().peers->is_member(number)) made.address_ = std::move(address);
    return made;
  }
  static const team& home_of(const peer& other) {
    if (number_of(other) < 0) throw error{errc::invalid_argument, "this comm::peer stands for no process"};
    return other.home_;
  }
  static int number_of(const peer& other) noexcept { return other.identity_.first; }
};

}  // namespace comm::detail
