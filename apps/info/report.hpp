#pragma once

#include <ostream>

#include <comm/info.hpp>

namespace app {

struct transport_entry {
  comm::transport_info facts;
  bool in_use = false;
  /// Why the transport cannot start here. `facts` then holds only its name.
  std::string problem;
};

struct setting_entry {
  comm::settings::entry present;
  std::string default_value;
};

struct route_entry {
  int from = 0;
  int to = 0;
  comm::route_info route;
};

struct report {
  int ranks = 1;
  std::vector<transport_entry> transports;
  comm::queue_limits queues;
  std::vector<setting_entry> settings;
  std::vector<route_entry> routes;
};

void print_text(std::ostream& out, const report& all);
void print_json(std::ostream& out, const report& all);

}  // namespace app
