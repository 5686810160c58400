#include "libcomm/membership/log_entry.hpp"

namespace comm::detail {

void put_commands(byte_writer& out, const std::vector<command>& commands) {
  put_list(out, commands, [&](const command& each) {
    out.put(each.origin);
    out.put(each.serial);
    out.put(each.kind);
    out.put_block(each.body);
  });
}

std::vector<command> get_commands(byte_reader& in) {
  std::vector<command> commands;
  get_list(in, [&] {
    commands.push_back({in.get<member_id>(), in.get<std::uint64_t>(), in.get<command_kind>(), get_bytes(in)});
  });
  return commands;
}

void log_entry::encode(byte_writer& out) const {
  put_list(out, removals, [&](const auto& each) {
    out.put(each.first);
    out.put(each.second);
  });
  put_commands(out, commands);
}

log_entry log_entry::decode(byte_reader& in) {
  log_entry entry;
  get_list(in, [&] {
    const auto id = in.get<member_id>();
    entry.removals.emplace_back(id, in.get<departure>());
  });
  entry.commands = get_commands(in);
  return entry;
}

}  // namespace comm::detail
