// A shop whose articles are keyed actors. With the argument `kill`, rank 1 dies amid the orders.
#include <csignal>

#include <comm/keyed.hpp>

namespace {

constexpr int article_count = 25;

struct stock {
  int left = 10;
  std::vector<int> orders;
};

template <class Inspector>
auto inspect(Inspector& f, stock& x) {
  return comm::fields(f, x, x.left, x.orders);
}

using article = caf::typed_actor<comm::handles<bool(caf::sub_atom, int)>, comm::handles<int(caf::get_atom)>>;

article::behavior_type keep_stock(article::pointer /*self*/, comm::stored<stock> shelf) {
  return {[=](caf::sub_atom, int order) {
            if (shelf->left == 0) return false;
            --shelf->left;
            shelf->orders.push_back(order);
            shelf.save();
            return true;
          },
          [=](caf::get_atom) { return shelf->left; }};
}

comm::task<> root(caf::event_based_actor* self, comm::team team, bool kills) {
  const auto articles = comm::keyed<stock>(team, {.name = "article"}, keep_stock);
  self->become([](caf::close_atom) { std::raise(SIGKILL); });
  if (team.rank() == 0) {
    int sold = 0;
    for (int order = 0; order < 300; ++order) {
      if (kills && order == 100) comm::mail(self, caf::close_atom_v).send(team[1]);
      const article wanted = articles.once(order % article_count);
      sold += co_await comm::mail(self, caf::sub_atom_v, order).request(wanted, caf::infinite) ? 1 : 0;
    }
    int left = 0;
    for (int each = 0; each < article_count; ++each)
      left += co_await comm::mail(self, caf::get_atom_v).request(articles.once(each), caf::infinite);
    std::cout << "inventory: " << sold << " sold, " << 300 - sold << " refused, " << left << " left\n";
    comm::stop(team);
  }
  co_await comm::wait_for_stop(team);
}

}  // namespace

int main(int argc, char** argv) {
  return comm::run(argc, argv, root, argc > 1);
}
