#include "actors/services/spawning.hpp"

#include "actors/services/name_table.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// An order is a notice, which no credit covers.
constexpr std::size_t longest_order = std::size_t{512} << 10;

status explain(const caf::error& reason) {
  if (reason == caf::sec::unknown_type) return {errc::not_found, "no such type is registered (see add_actor_type)"};
  if (reason == caf::sec::cannot_spawn_actor_from_arguments)
    return {errc::invalid_argument, "the type takes other arguments"};
  if (reason == caf::sec::unexpected_actor_messaging_interface)
    return {errc::mismatch, "the type has another interface"};
  return to_status(reason);
}

}  // namespace

bytes make_spawn_order(actor_directory& directory, control_rpc& rpc, const std::string& type,
                       const caf::message& arguments, const actor_interface& wanted) {
  encoder order{directory, settings::never};
  order.out.put_text(type);
  put_interface(order.out, wanted);
  order.save(arguments);
  if (!order.attachments.empty() || order.out.view().size() > longest_order)
    throw error{errc::invalid_argument, "the arguments for \"" + type + "\" hold a shared buffer or more than " +
                                            format_size(longest_order) + " (send the data to the actor afterwards)"};
  for (auto& each : order.handles) rpc.mention(std::move(each));
  return order.out.take();
}

caf::strong_actor_ptr carry_out_spawn_order(actor_directory& directory, bytes_view order) {
  decoder in{directory, order, {}};
  const std::string type = in.in.get_text();
  const actor_interface wanted = get_interface(in.in);
  status failure;
  try {
    caf::message arguments;
    in.load(arguments);
    in.finish();
    auto made =
        directory.env().system().spawn<caf::strong_actor_ptr>(type, std::move(arguments), nullptr, true, &wanted);
    if (made) {
      directory.exports().keep_alive(*(*made)->get());
      return std::move(*made);
    }
    failure = explain(made.error());
  } catch (const error& problem) {
    failure = problem.status();
  } catch (const std::exception& problem) {
    failure = status_of(problem, errc::aborted);
  }
  throw error{failure.code(), "rank " + std::to_string(directory.env().where.rank) + " cannot spawn \"" + type +
                                  "\": " + failure.message()};
}

}  // namespace comm::detail
