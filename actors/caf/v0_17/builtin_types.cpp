#include "actors/caf/own_messages.hpp"

namespace comm::detail {

type_table::type_table(caf::actor_system& system) : system_{system} {
  const auto add_with_vector = [this]<class T>(T /*sample*/, const std::string& name) {
    add<T>(name);
    add<std::vector<T>>("std::vector<" + name + ">");
  };
  add_with_vector(std::int8_t{}, "int8_t");
  add_with_vector(std::uint8_t{}, "uint8_t");
  add_with_vector(std::int16_t{}, "int16_t");
  add_with_vector(std::uint16_t{}, "uint16_t");
  add_with_vector(std::int32_t{}, "int32_t");
  add_with_vector(std::uint32_t{}, "uint32_t");
  add_with_vector(std::int64_t{}, "int64_t");
  add_with_vector(std::uint64_t{}, "uint64_t");
  add_with_vector(float{}, "float");
  add_with_vector(double{}, "double");
  add_with_vector(std::string{}, "std::string");
  add_with_vector(caf::actor{}, "caf::actor");
  add<bool>("bool");
  add<std::vector<char>>("std::vector<char>");
  add<caf::atom_value>("caf::atom_value");
  add<caf::actor_addr>("caf::actor_addr");
  add<caf::strong_actor_ptr>("caf::strong_actor_ptr");
  add<caf::message>("caf::message");
  add<caf::error>("caf::error");
  add<caf::exit_msg>("caf::exit_msg");
  add<caf::down_msg>("caf::down_msg");
  add<caf::timespan>("caf::timespan");
  add_own_messages(*this);
}

}  // namespace comm::detail
