// Frames over a fabric that shows them to others, changes them, or does not carry them.
#include <algorithm>
#include <fstream>
#include <sstream>

#include <sys/mman.h>

#include "tests/net/ofi_strict.hpp"

using namespace comm;
using namespace comm::test;

namespace {

using message = std::span<std::byte>;

/// The secret, the peer and the frame's number.
constexpr std::size_t header_size = 16;
constexpr std::size_t number_offset = 12;
/// Large enough for its head and body to be records of their own.
constexpr std::size_t frame_size = 5000;

node_options impatient(node_options options = {}) {
  options.config.silence_timeout = 400ms;
  options.config.shutdown_timeout = 100ms;
  return options;
}

/// A fragment without its secret is not read.
void drop(message& sent) {
  std::ranges::fill(sent.first(8), std::byte{});
}

/// Sends `count` frames, of which the third goes through `change` with a copy of the second. Only the first two may
/// arrive, and both sides must see the link end.
void check_refused(std::size_t count, const std::function<void(message&, const bytes&)>& change) {
  under({}, impatient(), [&](node& a, node& b) {
    const auto [to_b, to_a] = join(a, b);
    layer().rules.on_message = [&, seen = 0, second = bytes{}](message& sent) mutable {
      if (++seen == 2) second.assign(sent.begin(), sent.end());
      if (seen == 3) change(sent, second);
    };
    for (std::size_t i = 0; i < count; ++i)
      REQUIRE(a.try_send(to_b, numbered_frame(i, frame_size)) == send_result::held);
    run_until({&a, &b}, [&, to_b = to_b, to_a = to_a] { return a[to_b].closed && b[to_a].closed; });
    require_numbered(b[to_a], 2, frame_size);
    for (const auto& end : {a[to_b].closed, b[to_a].closed}) CHECK(end.value_or(status{}).code() != errc::closed);
  });
}

/// What this process writes to standard error meanwhile.
std::string errors_of(const std::function<void()>& action) {
  const descriptor file{::memfd_create("errors", MFD_CLOEXEC)};
  const auto restore = [](descriptor* original) { ::dup2(original->get(), STDERR_FILENO); };
  descriptor original{::dup(STDERR_FILENO)};
  {
    const std::unique_ptr<descriptor, decltype(restore)> restoring{&original, restore};
    ::dup2(file.get(), STDERR_FILENO);
    action();
  }
  std::ostringstream text;
  text << std::ifstream{"/proc/self/fd/" + std::to_string(file.get())}.rdbuf();
  return text.str();
}

/// Ways in which a fabric fails to lead to a peer.
std::vector<std::pair<std::string, strict_rules>> broken_fabrics() {
  std::vector<std::pair<std::string, strict_rules>> all{
      {"no connection", verbs()}, {"an error", verbs()}, {"a wrong MTU", verbs()}, {"one way only", verbs()}};
  all[0].second.send_error = -FI_EAGAIN;
  all[1].second.send_error = -FI_EHOSTUNREACH;
  all[2].second.on_message = [](message& sent) {
    if (sent.size() > 1500) drop(sent);
  };
  all[3].second.on_message = [lost = std::string{}](message& sent) mutable {
    if (lost.empty()) lost = text_of(sent.first(8));
    if (lost == text_of(sent.first(8))) drop(sent);
  };
  return all;
}

}  // namespace

TEST_CASE("nothing of a frame crosses the fabric in clear, and there is no RMA, unless encryption is off") {
  for (const bool encrypts : {true, false})
    under(verbs(), encrypts ? unasked() : unencrypted(unasked()), [&](node& a, node& b) {
      std::string seen;
      layer().rules.on_message = [&](message& sent) { seen += text_of(sent); };
      const auto [to_b, to_a] = join(a, b);
      const std::string words = "pay 100 to the bearer";
      for (const std::size_t size : {words.size(), a.tested().describe().max_frame})
        send({&a, &b}, to_b, bytes_of_text(std::string(size - words.size(), ' ') + words));
      run_until({&a, &b}, [&, from = to_a] { return b[from].frames.size() == 2; });
      CHECK(text_of(b[to_a].frames.back()).ends_with(words));
      CHECK((seen.find("bearer") == std::string::npos) == encrypts);
      CHECK((a.tested().as_remote_memory() == nullptr) == encrypts);
      layer().rules.on_message = nullptr;
    });
}

TEST_CASE("a change anywhere in a fragment closes the link, and delivers nothing false") {
  // The secret, the peer, the number, a record's header, its data, and further on.
  for (const std::size_t place : {0, 8, 12, 15, 16, 19, 20, 21, 2500, 5000}) {
    CAPTURE(place);
    check_refused(5, [=](message& sent, const bytes&) { sent[place] ^= std::byte{0x40}; });
  }
}

TEST_CASE("a fragment that is replayed closes the link, under its old number or a new one") {
  for (const std::size_t from : {std::size_t{0}, header_size})
    check_refused(
        5, [=](message& sent, const bytes& before) { std::copy(&before[from], &before.back() + 1, &sent[from]); });
}

TEST_CASE("fragments whose numbers are swapped close the link") {
  under({}, impatient(), [](node& a, node& b) {
    const auto [to_b, to_a] = join(a, b);
    // The probe was 0, and the frame of `join` 1.
    layer().rules.on_message = [](message& sent) { sent[number_offset] ^= std::byte{1}; };
    for (std::size_t i = 0; i < 2; ++i) a.try_send(to_b, numbered_frame(i, 8));
    require_end({&b, &a}, to_a, errc::protocol_error, "changed on the way");
    CHECK(b[to_a].frames.empty());
  });
}

TEST_CASE("a fragment that is cut off closes the link, also between two records") {
  // The first record has the length and the rig's head of 5 bytes.
  constexpr std::size_t first_record = 2 + 5 + 22;
  for (const std::size_t size : {std::size_t{1}, header_size, header_size + first_record, frame_size}) {
    CAPTURE(size);
    check_refused(5, [=](message& sent, const bytes&) { sent = sent.first(size); });
  }
}

TEST_CASE("a stream whose last fragment never arrives closes the link") {
  check_refused(3, [](message& sent, const bytes&) { drop(sent); });
}

TEST_CASE("a close whose last frames never arrive is not taken for an orderly one") {
  for (const node_options& options : {impatient(), unencrypted(impatient())})
    under({}, options, [](node& a, node& b) {
      const auto [to_b, to_a] = join(a, b);
      layer().rules.on_message = drop;
      send_numbered({&a, &b}, to_b, 3, 8);
      a.close(to_b);
      require_end({&b, &a}, to_a, errc::peer_lost, "last frames");
      CHECK(b[to_a].frames.empty());
    });
}

TEST_CASE("a transfer that the fabric never starts ends the link, while the peer answers") {
  under(verbs(), unencrypted(impatient(unasked())), [](node& a, node& b) {
    const int peer = join(a, b).first;
    bytes memory(8);
    layer().rules.rma_error = -FI_EAGAIN;
    CHECK(get({&a, &b}, peer, expose(b, memory, access::read_only), 0, memory).code() == errc::peer_lost);
    require_end({&a, &b}, peer, errc::peer_lost, "stopped carrying data");
  });
}

TEST_CASE("a peer that is merely not turned stays alive") {
  under({}, impatient(), [](node& a, node& b) {
    const auto [to_b, to_a] = join(a, b);
    const std::size_t count = fill(a, to_b, frame_size);
    run_for({&a}, 1s);
    run_until({&a, &b}, [&, from = to_a] { return b[from].frames.size() == count; });
    run_for({&a, &b}, 600ms);
    CHECK_FALSE(a[to_b].closed.has_value());
  });
}

TEST_CASE("a fabric that was not asked for and does not work falls back to tcp, and each worker says why once") {
  for (const auto& [name, rules] : broken_fabrics())
    for (const node_options& options : {impatient(unasked()), unencrypted(impatient(unasked()))}) {
      const std::string which{name};
      INFO(which);
      const std::string errors = errors_of([&, &rules = rules] {
        under(rules, options, [](node& a, node& b) {
          for (int round = 0; round < 2; ++round) {
            const auto [to_b, to_a] = join(a, b);
            const std::size_t most = a.tested().describe().max_frame;
            send_numbered({&b, &a}, to_a, 10, 9);
            send_numbered({&a, &b}, to_b, 1000, most);
            run_until({&a, &b}, [&, from = to_b] { return a[from].frames.size() == 10; });
            if (round == 0) {
              CHECK(a[to_b].fallback == "tcp");
              CHECK(b[to_a].fallback == "tcp");
            }
            bytes memory(8);
            if (a.tested().as_remote_memory() != nullptr && round == 0)
              CHECK(get({&a, &b}, to_b, expose(b, memory, access::read_only), 0, memory).code() == errc::refused);
            a.close(to_b);
            require_end({&b, &a}, to_a, errc::closed);
            require_numbered(a[to_b], 10, 9);
            require_numbered(b[to_a], 1000, most);
          }
        });
      });
      INFO(errors);
      CHECK(std::ranges::count(errors, '\n') == 2);
      CHECK(errors.find("warning: tcp takes over") != std::string::npos);
    }
}

TEST_CASE("a fabric that was asked for and does not work is an error") {
  for (const auto& [name, rules] : broken_fabrics()) {
    const std::string which{name};
    INFO(which);
    under(rules, impatient({.config = {.ofi_provider = "verbs"}}), [](node& a, node& b) {
      const int peer = a.connect(b.address());
      run_until({&a, &b}, [&] { return a[peer].closed.has_value(); });
      CHECK(a[peer].closed.value_or(status{}).message().find("fabric") != std::string::npos);
      CHECK(a[peer].fallback.empty());
    });
  }
}

TEST_CASE("peers with another provider are left to tcp, with one warning") {
  layer() = {{.providers = {{"efa", "efa"}}}};
  const node other{unasked()};
  layer().rules = {.providers = {{"verbs;ofi_rxm"}}};
  node mine{unasked()};
  const std::string errors = errors_of([&] {
    for (int i = 0; i < 3; ++i) CHECK(mine.tested().reach(other.address()).code() == errc::unreachable);
  });
  CHECK(std::ranges::count(errors, '\n') == 1);
  CHECK(errors.find("it uses the libfabric provider efa") != std::string::npos);
}
