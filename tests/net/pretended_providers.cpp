#include "tests/net/pretended_providers.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "tests/net/strict_layer.hpp"

namespace comm::test {
namespace {

/// The real attributes behind a pretended provider's. An entry's index travels as the provider's version.
struct disguise {
  std::string fabric;
  std::uint32_t version;
};

std::vector<disguise>& disguises() {
  static std::vector<disguise> all;
  return all;
}

void rename(char*& text, const std::string& name) {
  std::free(std::exchange(text, ::strdup(name.c_str())));
}

fi_info* pretend(const pretended_provider& provider, const fi_info& real) {
  fi_info described = real;
  fi_link_attr link{};
  static fi_ops copying{.size = sizeof copying,
                        .close =
                            [](fid* nic) {
                              delete reinterpret_cast<fid_nic*>(nic)->link_attr;
                              delete reinterpret_cast<fid_nic*>(nic);
                              return 0;
                            },
                        .control =
                            [](fid* nic, int /*command*/, void* copy) {
                              auto* made = *static_cast<fid_nic**>(copy) =
                                  new fid_nic{*reinterpret_cast<fid_nic*>(nic)};
                              made->link_attr = new fi_link_attr{*made->link_attr};
                              return 0;
                            }};
  fid_nic nic{.fid = {.fclass = FI_CLASS_NIC, .ops = &copying}, .link_attr = &link};
  if (const auto speed = provider.speeds.find(real.domain_attr->name); speed != provider.speeds.end())
    link.speed = speed->second;
  described.nic = &nic;
  fi_info* made = ::fi_dupinfo(&described);
  rename(made->fabric_attr->prov_name, provider.name);
  rename(made->fabric_attr->name, provider.fabric);
  made->fabric_attr->prov_version = static_cast<std::uint32_t>(disguises().size());
  disguises().push_back({real.fabric_attr->name, real.fabric_attr->prov_version});
  return made;
}

}  // namespace

fi_info* pretended_list(fi_info* real, const char* wanted) {
  fi_info* first = nullptr;
  fi_info** last = &first;
  for (const pretended_provider& provider : strict_layer::instance().rules.providers)
    for (const fi_info* info = real; info != nullptr && provider.name.starts_with(wanted != nullptr ? wanted : "");
         info = info->next)
      last = &(*last = pretend(provider, *info))->next;
  ::fi_freeinfo(real);
  return first;
}

fi_fabric_attr undisguised(fi_fabric_attr attributes) {
  static std::string real_provider = "tcp;ofi_rxm";
  if (strict_layer::instance().rules.providers.empty()) return attributes;
  disguise& real = disguises().at(attributes.prov_version);
  attributes.name = real.fabric.data();
  attributes.prov_name = real_provider.data();
  attributes.prov_version = real.version;
  return attributes;
}

}  // namespace comm::test
