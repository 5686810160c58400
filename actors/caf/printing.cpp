// libcomm's messages in words.
#include <comm/control.hpp>

namespace comm {
namespace {

std::string tagged(const char* type, const char* direction, int peer, std::uint64_t tag, std::size_t size) {
  return std::string{type} + '(' + direction + ' ' + std::to_string(peer) + ", tag " + std::to_string(tag) + ", " +
         std::to_string(size) + " bytes)";
}

}  // namespace

std::string to_string(const buffer& data) {
  return "buffer(" + std::to_string(data.size()) + " bytes)";
}

std::string to_string(const sent& message) {
  return tagged("comm::sent", "to", message.to, message.tag, message.size);
}

std::string to_string(const received& message) {
  return tagged("comm::received", "from", message.from, message.tag, message.size);
}

std::string to_string(const probed& message) {
  return tagged("comm::probed", "from", message.from, message.tag, message.size);
}

std::string to_string(const done& message) {
  return "comm::done(id " + std::to_string(message.id) + ')';
}

std::string to_string(const failed& message) {
  return "comm::failed(" + message.outcome.message() + ')';
}

std::string to_string(const room& message) {
  return "comm::room(" + std::to_string(message.bytes) + " bytes)";
}

std::string to_string(const stop_requested& /*message*/) {
  return "comm::stop_requested";
}

std::string to_string(const rank_joined& message) {
  return "comm::rank_joined(" + std::to_string(message.rank) + ')';
}

std::string to_string(const rank_down& message) {
  return "comm::rank_down(" + to_status(message.reason).message() + ')';
}

}  // namespace comm
