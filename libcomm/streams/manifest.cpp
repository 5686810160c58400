#include "libcomm/streams/manifest.hpp"

#include <comm/status.hpp>

namespace comm::detail {

buffer manifest::encode() const {
  byte_writer out;
  out.put(version);
  out.put(id);
  out.put(static_cast<std::uint32_t>(stages.size()));
  for (const stage& each : stages)
    for (const std::string* text : {&each.name, &each.description, &each.state_layout, &each.survey})
      out.put_text(*text);
  for (const std::uint64_t each : parts) out.put(each);
  return buffer::adopt(out.take());
}

manifest manifest::decode(bytes_view data) {
  byte_reader in{data};
  if (const auto found = in.get<std::uint32_t>(); in.ok() && found != version)
    throw error{errc::version_mismatch,
                "it has format " + std::to_string(found) + ", and this libcomm reads " + std::to_string(version)};
  manifest read{in.get<checkpoint_id>(), {}, {}};
  for (auto left = in.get<std::uint32_t>(); left != 0 && in.ok(); --left)
    read.stages.push_back({in.get_text(), in.get_text(), in.get_text(), in.get_text()});
  while (!in.rest().empty()) read.parts.push_back(in.get<std::uint64_t>());
  if (!in.ok()) throw error{errc::protocol_error, "its list of contents is damaged"};
  return read;
}

}  // namespace comm::detail
