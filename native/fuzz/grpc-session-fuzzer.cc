// Feeds GrpcSession damaged conversations and arbitrary commands. Built with AddressSanitizer.
// Usage: grpc-session-fuzzer SEED ROUNDS
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../grpc-session.h"
#include "dice.h"

namespace {

size_t messages = 0, connectionsEnded = 0;

std::string BigEndian(uint32_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += char(value >> (8 * bytes));
  return text;
}

std::string Frame(uint8_t type, uint8_t flags, uint32_t stream, const std::string& payload) {
  return BigEndian(payload.size(), 3) + char(type) + char(flags) + BigEndian(stream, 4) + payload;
}

std::string Header(const std::string& name, const std::string& value) {
  return '\0' + (char(name.size()) + name) + char(value.size()) + value;
}

std::string RequestHeaders() {
  return Header(":method", "POST") + Header(":scheme", "http") + Header(":authority", "a") +
         Header(":path", OneIn(10) ? "/unknown" : "/known") +
         Header("content-type", OneIn(10) ? "text/plain" : "application/grpc");
}

std::string Messages() {
  std::string text;
  for (int count = Below(4); count > 0; count--) {
    const size_t size = Below(OneIn(10) ? 3000 : 40);
    text += char(OneIn(30)) + BigEndian(OneIn(30) ? generator() : size, 4) + std::string(size, 'm');
  }
  return text;
}

std::string NextFrames(uint32_t& newest) {
  const uint32_t stream = newest - 2 * Below(std::min(newest / 2 + 1, 4u));
  const std::string data = Messages();
  const size_t cut = Below(data.size() + 1);
  switch (Below(10)) {
    case 0:
    case 1:
    case 2:
      return Frame(NGHTTP2_HEADERS, 4 | OneIn(8), newest += 2, RequestHeaders());
    case 3:
      return Frame(NGHTTP2_RST_STREAM, 0, stream, BigEndian(Below(9), 4));
    case 4:
      return Frame(NGHTTP2_WINDOW_UPDATE, 0, OneIn(2) ? 0 : stream, BigEndian(1 + Below(999), 4));
    case 5:
      return Frame(NGHTTP2_SETTINGS, 0, 0, BigEndian(4, 2) + BigEndian(Below(200), 4));
    case 6:
      return Frame(NGHTTP2_DATA, 0, stream, data.substr(0, cut));
    case 7:
      if (OneIn(8)) return Frame(Below(12), generator(), stream, data.substr(0, Below(12)));
      [[fallthrough]];
    default:
      return Frame(NGHTTP2_DATA, 0, stream, data.substr(0, cut)) +
             Frame(NGHTTP2_DATA, OneIn(4), stream, data.substr(cut));
  }
}

std::string Conversation() {
  uint32_t newest = 1;
  std::string text = NGHTTP2_CLIENT_MAGIC + Frame(NGHTTP2_SETTINGS, 0, 0, "") +
                     Frame(NGHTTP2_HEADERS, 4, newest, RequestHeaders());
  for (int count = Below(60); count > 0; count--) text += NextFrames(newest);
  while (OneIn(2)) text[Below(text.size())] = generator();
  return text;
}

void AddCommand(std::vector<uint8_t>& commands, int32_t stream) {
  const int32_t length = OneIn(6) ? -1 : Below(OneIn(10) ? 2000 : 60);
  const Command command{OneIn(30) ? int32_t(generator()) : stream,
                        OneIn(2) ? -1 : int32_t(OneIn(4) ? Below(17) : 0),
                        OneIn(200) ? int32_t(generator()) : length};
  const size_t at = commands.size();
  commands.resize(at + sizeof command + ((std::max(length, 0) + 3) & ~3), 'r');
  std::memcpy(commands.data() + at, &command, sizeof command);
}

// Every buffer is an allocation of exactly its size, so that a step past its end is caught.
void RunConnection() {
  GrpcSession session({"/known"}, {2048, 4096, 8});
  const std::string input = Conversation();
  for (size_t at = 0; at < input.size() && !session.Ended();) {
    const size_t size = std::min<size_t>(1 + Below(OneIn(4) ? 8 : 2000), input.size() - at);
    const std::vector<uint8_t> piece(input.begin() + at, input.begin() + at + size);
    at += size;
    std::vector<uint8_t> events(OneIn(100) ? Below(64) : 16384), commands, output(Below(3000));
    const size_t filled = session.Receive(piece.data(), size, {events.data(), events.size()});
    for (size_t next = 0; next < filled;) {
      Event event;
      std::memcpy(&event, events.data() + next, sizeof event);
      next += sizeof event + ((event.length + 3) & ~3);
      if (event.method != 0 || event.length > 2048 || next > filled) std::abort();
      messages += event.kind == kMessage;
      while (!OneIn(2)) AddCommand(commands, event.stream);
    }
    commands.shrink_to_fit();
    session.Apply({commands.data(), commands.size()});
    if (OneIn(100)) session.AnnounceShutdown();
    if (OneIn(100)) session.Shutdown();
    if (session.Send({output.data(), output.size()}) > output.size()) std::abort();
  }
  connectionsEnded += session.Ended();
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  generator.seed(std::atoi(arguments[1]));
  for (int round = std::atoi(arguments[2]); round > 0; round--) RunConnection();
  std::printf("{\"messages\": %zu, \"connectionsEnded\": %zu}\n", messages, connectionsEnded);
}
