#include "top/views.hpp"
#include "top/words.hpp"

namespace app {
namespace {

namespace live = comm::live;

constexpr std::size_t most_waits_named = 6;

std::string size_text(double bytes) {
  return rounded(bytes, 1024) + "B";
}

std::string rate_text(const rate& speed) {
  return speed.messages == 0 ? "-" : rounded(speed.messages, 1000) + " " + size_text(speed.bytes);
}

std::string traffic_text(const live::traffic& amount) {
  return amount.messages == 0 ? "-"
                              : rate_text({static_cast<double>(amount.messages), static_cast<double>(amount.bytes)});
}

std::string pending_text(const live::job& job, const live::rank& rank) {
  row waits = waits_of(job, rank);
  if (const std::size_t count = waits.size(); count > most_waits_named) {
    waits.resize(most_waits_named);
    waits.push_back(std::to_string(count - most_waits_named) + " more");
  }
  return or_dash(joined(waits, "; "));
}

std::vector<row> rank_table(const sample& now, const live::job& job) {
  std::vector<row> rows{{"RANK", "HOST", "PID", "STATE", "SENT/S", "RECEIVED/S", "PENDING"}};
  for (const auto& rank : job.ranks) {
    rates sum;
    for (const auto& peer : rank.peers) {
      const auto& [sent, received] = now.rates_of(job, rank, peer);
      sum = {{sum.sent.messages + sent.messages, sum.sent.bytes + sent.bytes},
             {sum.received.messages + received.messages, sum.received.bytes + received.bytes}};
    }
    rows.push_back({std::to_string(rank.number), rank.host, std::to_string(rank.pid), activity_of(rank),
                    rate_text(sum.sent), rate_text(sum.received), pending_text(job, rank)});
  }
  return rows;
}

std::vector<row> peer_table(const sample& now, const live::job& job) {
  std::vector<row> rows{
      {"PAIR", "ROUTE", "SENT/S", "RECEIVED/S", "BACKLOG", "TAG CREDIT", "MAIL CREDIT", "UNEXPECTED", "PENDING"}};
  for (const auto& rank : job.ranks)
    for (const auto& peer : rank.peers) {
      const auto& [sent, received] = now.rates_of(job, rank, peer);
      const auto pending = std::ranges::count(rank.waits, peer.number, &live::wait::peer);
      rows.push_back(
          {std::to_string(rank.number) + " -> " + std::to_string(peer.number),
           peer.state != "connected" ? peer.state : peer.link + (peer.memory.empty() ? "" : "+" + peer.memory),
           rate_text(sent), rate_text(received), traffic_text(peer.backlog),
           size_text(static_cast<double>(peer.tag_credit)), size_text(static_cast<double>(peer.mail_credit)),
           traffic_text(peer.unexpected), pending != 0 ? std::to_string(pending) : "-"});
    }
  return rows;
}

std::string heading(const live::job& job) {
  row programs;
  for (const auto& rank : job.ranks)
    if (std::ranges::count(programs, rank.program) == 0) programs.push_back(rank.program);
  const std::string here = std::ssize(job.ranks) != job.size ? std::to_string(job.ranks.size()) + " of " : "";
  return "job " + job.id.substr(0, 8) + ": " + joined(programs, ", ") + ", " + here + std::to_string(job.size) +
         (job.size == 1 ? " rank" : " ranks") + ", up " + time_in_words(job.age);
}

}  // namespace

std::vector<std::string> text_view(const sample& now, tables wanted) {
  std::vector<std::string> lines;
  const auto add_table = [&](const std::vector<row>& rows) {
    if (rows.size() == 1) return;
    lines.emplace_back();
    for (const auto& line : table_lines(rows)) lines.push_back("  " + line);
  };
  for (const int pid : now.found.unreadable)
    lines.push_back("process " + std::to_string(pid) + " has another libcomm: use the comm-top that came with it");
  for (const auto& job : now.found.jobs) {
    if (!lines.empty()) lines.emplace_back();
    lines.push_back(heading(job));
    for (const auto& each : holdups_of(job)) lines.push_back("  ! " + each);
    add_table(rank_table(now, job));
    if (wanted == tables::ranks_and_peers) add_table(peer_table(now, job));
  }
  if (lines.empty()) lines.emplace_back("no job of yours runs on this host");
  return lines;
}

}  // namespace app
