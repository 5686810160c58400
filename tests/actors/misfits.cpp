// Must not compile. Each type here is one mistake, and all are used in several ways.
#include <comm/pipeline.hpp>

struct undescribed {
  int number = 0;
};

struct undescribed_member {
  int number = 0;
};

struct always_named {
  explicit always_named(int /*name*/) {}
  int number = 0;
};

struct named_element {
  explicit named_element(int /*name*/) {}
  int number = 0;
};

struct uncopyable {
  int number = 0;
  std::unique_ptr<int> cache;
};

template <class Inspector, class T>
requires std::same_as<T, always_named> || std::same_as<T, named_element> || std::same_as<T, uncopyable>
auto inspect(Inspector& f, T& x) {
  return comm::fields(f, x, x.number);
}

template <class Member>
struct holding {
  int number = 0;
  Member member{};
};

template <class Inspector, class Member>
auto inspect(Inspector& f, holding<Member>& x) {
  return comm::fields(f, x, x.number, x.member);
}

using nested_span = std::map<int, std::optional<std::span<double>>>;

CAF_BEGIN_TYPE_ID_BLOCK(misfits, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(misfits, (undescribed))
CAF_ADD_TYPE_ID(misfits, (always_named))
CAF_ADD_TYPE_ID(misfits, (uncopyable))
CAF_ADD_TYPE_ID(misfits, (holding<const char*>))
CAF_ADD_TYPE_ID(misfits, (holding<std::shared_ptr<int>>))
CAF_ADD_TYPE_ID(misfits, (holding<std::string_view>))
CAF_ADD_TYPE_ID(misfits, (holding<nested_span>))
CAF_ADD_TYPE_ID(misfits, (holding<std::variant<int, undescribed_member>>))
CAF_ADD_TYPE_ID(misfits, (holding<std::vector<named_element>>))
CAF_END_TYPE_ID_BLOCK(misfits)

template <class... Items>
void flow() {
  (static_cast<void>(comm::source("read", [] { return std::optional<Items>{}; }).sink("drop", [](const Items&) {})),
   ...);
}

void root(caf::event_based_actor* self, comm::team team) {
  comm::mail(self, holding<const char*>{}).send(team[0]);
  comm::mail(self, holding<nested_span>{}).request(team[0], caf::infinite).then([](int) {});
  comm::mail(self, std::vector<float*>{}).send(team[0]);
  comm::mail(self, std::span<char>{}).request(team[0], caf::infinite).then([](int) {});
  flow<holding<std::string_view>, std::string_view, std::span<int>>();
}

int main(int argc, char** argv) {
  return comm::run<caf::id_block::misfits>(argc, argv, root);
}
