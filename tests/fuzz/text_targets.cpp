// The parsers that have no state: settings, and every form of address.
#include <map>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/bootstrap/rendezvous_address.hpp"
#include "tests/fuzz/target.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::fuzz {
namespace {

/// The number of a setting, and its value; one past the last, and a name. A refusal names the setting and changes
/// nothing, and what is accepted prints as it parses.
bool run_settings(bytes_view input) {
  static const auto defaults = settings{}.list();
  byte_reader in{input};
  const std::size_t index = in.get<std::uint8_t>() % (defaults.size() + 1);
  const std::string text = text_of(in.rest());
  settings config;
  if (index == defaults.size()) return config.set(text, "1").ok();
  const status outcome = config.set(defaults[index].name, text);
  const std::string printed = config.list()[index].value;
  if (!outcome.ok()) {
    COMM_ASSERT(outcome.message().starts_with(defaults[index].name) && printed == defaults[index].value);
    return false;
  }
  settings again;
  COMM_ASSERT(again.set(defaults[index].name, printed).ok() && again.list()[index].value == printed);
  return true;
}

std::vector<bytes> settings_seeds() {
  const std::map<std::string, std::string> examples{{"COMM_TRANSPORTS", "shm, TCP"},
                                                    {"COMM_LATENCY", "tcp:1.5us,shm:0"},
                                                    {"COMM_BANDWIDTH", "cma:8 GB"},
                                                    {"COMM_ZERO_COPY_THRESHOLD", "off"},
                                                    {"COMM_INTERFACES", "lo,10.1.0.0/16"}};
  std::vector<bytes> seeds;
  const auto add = [&](const std::string& text) {
    seeds.push_back(packed(static_cast<std::uint8_t>(seeds.size()), text));
  };
  for (const auto& each : settings{}.list()) add(examples.contains(each.name) ? examples.at(each.name) : each.value);
  add("COMM_THREADS");
  return seeds;
}

enum class form : std::uint8_t { worker, tcp_contact, launcher_uri, rendezvous_address, subnet, count };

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
    case form::launcher_uri: return decodes<launcher_uri>(text_of(in.rest()));
    case form::tcp_contact: {
      const auto contact = tcp::listen_addresses::decode(in.rest());
      COMM_ASSERT(!contact || (std::ranges::equal(contact->encode(), in.rest()) && !contact->loopback.text().empty()));
      return contact.has_value();
    }
    case form::subnet: {
      const auto net = tcp::subnet::parse(text_of(in.rest()));
      COMM_ASSERT(!net || net->contains(net->base));
      return net.has_value();
    }
    default: try { return !rendezvous_address{text_of(in.rest())}.text().empty();
      } catch (const error&) {
        return false;
      }
  }
}

std::vector<bytes> address_seeds() {
  const bytes contact = tcp::listen_addresses{.places = {{}, {}}}.encode();
  const worker_address worker{1, 2, 4096, 8192, secret_key{}, {{"shm"}, {"tcp", duration{20}, contact}}};
  return {packed(form::worker, worker.encode()),
          packed(form::tcp_contact, contact),
          packed(form::launcher_uri, launcher_uri{}.encode()),
          packed(form::rendezvous_address, "[::1]:4000"),
          packed(form::rendezvous_address, "localhost:1"),
          packed(form::subnet, "10.1.0.0/16"),
          packed(form::subnet, "fd00::/8")};
}

}  // namespace

const target settings_target{"settings", run_settings, settings_seeds};
const target address_target{"address", run_address, address_seeds};

}  // namespace comm::fuzz
