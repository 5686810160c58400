#include "libcomm/bootstrap/rendezvous_protocol.hpp"

#include "libcomm/bootstrap/environment.hpp"

namespace comm::detail {

bytes running_job::encode() const {
  byte_writer writer;
  writer.put(key);
  writer.put(static_cast<std::uint32_t>(records.size()));
  for (const auto& record : records) writer.put_block(record);
  for (const auto& [rank, info] : hosts)
    if (rank < std::ssize(records) && !records[rank].empty()) writer.put(info);
  return writer.take();
}

running_job running_job::decode(const start_message& message) {
  byte_reader reader{message.body};
  running_job job{.key = reader.get<secret_key>()};
  const auto size = reader.get<std::uint32_t>();
  if (message.kind != channel_topic::running_job || size > max_job_size) reader.fail();
  while (reader.ok() && job.records.size() < size) {
    const auto record = reader.get_block();
    if (record.size() > max_record_size) reader.fail();
    job.records.emplace_back(record.begin(), record.end());
  }
  while (!reader.rest().empty()) {
    const auto info = reader.get<rank_info>();
    if (info.rank < 0 || info.rank >= std::ssize(job.records)) reader.fail();
    job.hosts[info.rank] = info;
  }
  if (!reader.ok()) throw error{errc::protocol_error, "a member sent a malformed description of the running job"};
  return job;
}

gate_reply running_job::reply_of(int rank) const {
  return {rank, prove(key, "gate", {rank < std::ssize(records) ? bytes_view{records[rank]} : bytes_view{}})};
}

bool running_job::is_from_member(const gate_reply& reply) const {
  return reply.rank >= 0 && reply.rank < std::ssize(records) &&
         same_proof(reply.identity, reply_of(static_cast<int>(reply.rank)).identity);
}

tls::caller_terms caller_terms_for(const rendezvous_config& config, bytes request) {
  return {.kind = tls::service::rendezvous,
          .key = config.key,
          .name = {.id = static_cast<std::uint64_t>(config.rank)},
          .encryption = config.encryption,
          .request = std::move(request)};
}

tls::acceptor::options listener_options_for(const rendezvous_config& config) {
  return {.terms = {.kind = tls::service::rendezvous, .keys = {config.key}, .encryption = config.encryption},
          .timeout = config.handshake_timeout};
}

placement placement_for(const rendezvous_config& config) {
  return {.rank = config.rank,
          .size = config.size,
          .job_key = config.key,
          .launcher = "rendezvous",
          .admits_other_hosts = !config.address.is_loopback()};
}

}  // namespace comm::detail
