// The names that the manual's fragments take for granted. They are compiled, and never linked.
#pragma once

#include <mpi.h>
#include <poll.h>
#include <sys/epoll.h>

#include <comm/io_source.hpp>
#include <comm/keyed.hpp>
#include <comm/pipeline.hpp>
#include <comm/queue.hpp>

using namespace std::chrono_literals;

extern int argc;
extern char** argv;
extern caf::event_based_actor* self;
extern comm::team team, world;
caf::behavior root(caf::event_based_actor* owner, comm::team members);

// Actors
using store = caf::typed_actor<comm::handles<int(int)>>;
caf::behavior make_shard(caf::event_based_actor* owner, int number);
extern std::string key;
extern caf::actor consumer;
extern std::vector<int> edges;
extern std::size_t block_size;
comm::buffer next_block();

// Tags, memory and collectives
extern std::uint64_t halo, tag;
extern std::size_t offset, size;
extern std::vector<double> cells, data, edge_row, ghost_row, row;
extern comm::region theirs;
std::vector<double> compute();

// Embedding
extern comm::worker worker;
extern comm::address other_address;
void publish(const comm::address& own);
extern bool finished;
extern int fd;
struct device_ring {
  std::size_t drain();
  bool empty();
};
extern device_ring ring;

// Pipelines
struct click {
  std::string page;
  comm::event_time time;
};
using order = click;
template <class Inspector>
auto inspect(Inspector& f, click& x) {
  return comm::fields(f, x, x.page, x.time);
}
extern comm::stream<click> clicks, orders;
extern comm::stream<int> numbers;
void add(int number);
