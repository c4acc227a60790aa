// Runs one Splicer between loopback connections whose peers write, read, stall, close and reset at
// random. No byte may be lost unreported, or reach a later connection. Built with AddressSanitizer.
// Usage: splicer-fuzzer SEED ROUNDS
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cassert>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <string>

#include "../splicer.h"
#include "dice.h"

namespace {

constexpr int kLullMs = 2;
constexpr int64_t kRunning = -2;
constexpr size_t kMostBytes = 1 << 20;

std::atomic<int64_t> outcome;
size_t bytesMoved = 0, limitsReached = 0, breaks = 0;

template <typename T>
void SetOption(int fd, int level, int name, T value) {
  assert(setsockopt(fd, level, name, &value, sizeof value) == 0);
}

// The splicer gets `near`, and the peer has `far`.
struct Connection {
  Descriptor near, far;

  explicit Connection(int listener) {
    sockaddr address;
    socklen_t size = sizeof address;
    assert(getsockname(listener, &address, &size) == 0);
    far.Reset(socket(AF_INET, SOCK_STREAM, 0));
    assert(connect(far, &address, size) == 0);
    assert(near.Reset(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)));
    for (const int fd : {int(near), int(far)}) SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (OneIn(2)) SetOption(near, SOL_SOCKET, SO_SNDBUF, 1 << 16);
  }

  void Abort() {
    if (far >= 0) SetOption(far, SOL_SOCKET, SO_LINGER, linger{1, 0});
    far.Reset();
  }
};

// Returns false at the end of the stream.
bool ReadSome(int fd, std::string& into, size_t most) {
  static char buffer[kMostBytes];
  const ssize_t size = recv(fd, buffer, most, MSG_DONTWAIT);
  if (size > 0) into.append(buffer, size);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

std::string ReadRest(int fd) {
  std::string rest;
  while (ReadSome(fd, rest, kMostBytes)) std::this_thread::yield();
  return rest;
}

void RunRelay(Splicer& splicer, int listener, std::string_view stream) {
  Connection source(listener), sink(listener);
  const uint64_t limit = OneIn(2) ? UINT64_MAX : Below(stream.size() + 1);
  const bool isReading = !OneIn(4);
  std::string received;
  size_t sent = 0;
  bool isSourceWhole = true;
  outcome = kRunning;
  assert(splicer.Start(source.near, sink.near, limit));
  while (outcome == kRunning) {
    const size_t size = 1 + Below(OneIn(2) ? 2000 : kMostBytes / 4);
    const auto piece = stream.substr(sent, size);
    sent += std::max<ssize_t>(0, send(source.far, piece.data(), piece.size(), MSG_DONTWAIT));
    if (isReading) ReadSome(sink.far, received, size);
    switch (Below(100)) {
      case 0: splicer.Cancel(); break;
      case 1: sink.Abort(); break;
      case 2: sink.near.Reset(); break;
      case 3: source.far.Reset(); break;
      case 4: source.Abort(), isSourceWhole = false; break;
      case 5: source.near.Reset(), isSourceWhole = false; break;
    }
    usleep(Below(100));
  }
  const int64_t moved = outcome;
  // The sink's stream ends only if the splicer has closed its copy too.
  sink.near.Reset();
  source.far.Reset();
  received += ReadRest(sink.far);
  assert(received.size() <= limit && stream.starts_with(received));
  breaks += moved < 0;
  if (moved < 0) return;
  assert(uint64_t(moved) <= limit && (sink.far < 0 || received.size() == size_t(moved)));
  assert(!isSourceWhole || ReadRest(source.near) == stream.substr(moved, sent - moved));
  bytesMoved += moved;
  limitsReached += uint64_t(moved) == limit;
}

auto OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  generator.seed(std::atoi(arguments[1]));
  std::signal(SIGPIPE, SIG_IGN);
  std::string noise(2 * kMostBytes, 0);
  for (char& byte : noise) byte = generator();
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  assert(bind(listener, (const sockaddr*)&loopback, sizeof loopback) == 0);
  assert(listen(listener, 2) == 0);
  const auto before = OpenDescriptors();
  {
    Splicer splicer(kLullMs);
    splicer.Serve([](int64_t moved) { outcome = moved; });
    for (int round = std::atoi(arguments[2]); round > 0; round--) {
      const size_t start = Below(kMostBytes);
      RunRelay(splicer, listener, std::string_view(noise).substr(start, Below(kMostBytes)));
    }
    splicer.End();
  }
  assert(OpenDescriptors() == before);
  std::printf("{\"bytesMoved\": %zu, \"limitsReached\": %zu, \"breaks\": %zu}\n", bytesMoved,
              limitsReached, breaks);
}
