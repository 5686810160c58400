// All of libcomm's own message types.
//
// A header declares each with `COMM_DETAIL_MESSAGE(number, type)`, or with `COMM_DETAIL_LOCAL_MESSAGE` if it never
// leaves its process, and is included here. That gives the type its CAF type id and makes it known to every worker. A
// number that is used twice fails to compile.
#pragma once

#include <comm/control.hpp>
#include <comm/peer.hpp>

#include <comm/detail/pipeline_message.hpp>
#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Calls `visit(own_message<Number>{})` for each number in use.
template <int Number = 0, class Visitor>
void for_each_own_message(const Visitor& visit) {
  if constexpr (requires { own_message<Number>::name; }) visit(own_message<Number>{});
  if constexpr (Number + 1 < own_message_count) for_each_own_message<Number + 1>(visit);
}

template <class Table>
void add_own_messages(Table& table) {
  for_each_own_message([&]<class Entry>(Entry /*entry*/) { table.template add<typename Entry::type>(Entry::name); });
}

}  // namespace comm::detail
