// The parsers that have no state: settings, and every form of address.
#include "libcomm/address.hpp"
#include "libcomm/bootstrap/invitation.hpp"
#include "libcomm/bootstrap/meeting_point.hpp"
#include "tests/fuzz/target.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::fuzz {
namespace {

std::vector<std::string> values_of(const settings& config) {
  std::vector<std::string> values;
  for (auto& each : config.list()) values.push_back(std::move(each.value));
  return values;
}

/// NAME=VALUE. A refusal names the setting and changes nothing, and what is accepted prints as it parses.
bool run_settings(bytes_view input) {
  const std::string text = text_of(input);
  const std::string name = text.substr(0, text.find('='));
  settings config;
  if (const status outcome = config.set(name, text.substr(std::min(name.size() + 1, text.size()))); !outcome.ok()) {
    COMM_ASSERT(outcome.message().find(name) != std::string::npos);
    static const auto defaults = values_of({});
    COMM_ASSERT(values_of(config) == defaults);
    return false;
  }
  settings again;
  for (const auto& each : config.list()) COMM_ASSERT(again.set(each.name, each.value).ok());
  COMM_ASSERT(values_of(again) == values_of(config));
  return true;
}

std::vector<bytes> settings_seeds() {
  std::vector<bytes> seeds{packed("COMM_TRANSPORTS=shm, TCP"), packed("COMM_LATENCY=tcp:1.5us,shm:0"),
                           packed("COMM_BANDWIDTH=cma:8 GB"), packed("COMM_ZERO_COPY_THRESHOLD=off"),
                           packed("COMM_INTERFACES=lo,10.1.0.0/16")};
  for (const auto& each : settings{}.list()) seeds.push_back(packed(each.name, "=", each.value));
  return seeds;
}

enum class form : std::uint8_t { worker, tcp_contact, invitation, meeting_point, subnet, count };

/// Whether `data` decodes. What it gives then has to survive being encoded.
template <class Value, class Data>
bool decodes(const Data& data) try {
  const auto encoded = Value::decode(data).encode();
  COMM_ASSERT(Value::decode(encoded).encode() == encoded);
  return true;
} catch (const error&) {
  return false;
}

/// They are only parsed: nothing is resolved or dialled.
bool run_address(bytes_view input) {
  byte_reader in{input};
  switch (choose<form>(in)) {
    case form::worker: return decodes<worker_address>(in.rest());
    case form::invitation: return decodes<invitation>(text_of(in.rest()));
    case form::tcp_contact: {
      const auto contact = tcp::contact::decode(in.rest());
      COMM_ASSERT(!contact || (std::ranges::equal(contact->encode(), in.rest()) && !contact->loopback.text().empty()));
      return contact.has_value();
    }
    case form::subnet: {
      const auto net = tcp::subnet::parse(text_of(in.rest()));
      COMM_ASSERT(!net || net->contains(net->base));
      return net.has_value();
    }
    default: try { return !meeting_point{text_of(in.rest())}.text().empty();
      } catch (const error&) {
        return false;
      }
  }
}

std::vector<bytes> address_seeds() {
  const bytes contact = tcp::contact{.places = {{}, {}}}.encode();
  const worker_address worker{1, 2, 4096, 8192, secret_key{}, {{"shm"}, {"tcp", duration{20}, contact}}};
  return {packed(form::worker, worker.encode()),
          packed(form::tcp_contact, contact),
          packed(form::invitation, invitation{}.encode()),
          packed(form::meeting_point, "[::1]:4000"),
          packed(form::meeting_point, "localhost:1"),
          packed(form::subnet, "10.1.0.0/16"),
          packed(form::subnet, "fd00::/8")};
}

}  // namespace

const target settings_target{"settings", run_settings, settings_seeds};
const target address_target{"address", run_address, address_seeds};

}  // namespace comm::fuzz
