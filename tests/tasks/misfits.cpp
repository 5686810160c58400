// Must not compile.
#include <comm/actors.hpp>

struct order {
  std::string item;
};
CAF_BEGIN_TYPE_ID_BLOCK(misfits, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(misfits, (order))
CAF_END_TYPE_ID_BLOCK(misfits)
COMM_LOCAL_TYPE(order)

comm::task<> work() {
  co_return;
}

void loses_its_task(caf::event_based_actor* self, const comm::team& team) {
  comm::start(self, work());
  team.barrier().then(self, [] { return work(); });
}

comm::task<> would_be_miscompiled(caf::event_based_actor* self, comm::team team) {
  co_await comm::mail(self, order{"tea"}).request(team[0], caf::infinite);
  co_await comm::as_expected(comm::call([team]() -> comm::task<> { co_await team.barrier(); }));
  const order named{"tea"};
  co_await comm::mail(self, named).request(team[0], caf::infinite);
  auto request = comm::mail(self, order{"tea"}).request(team[0], caf::infinite);
  co_await request;
}
