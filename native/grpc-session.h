// The server's side of one gRPC connection, on nghttp2. It owns no socket and knows no service.
//
// Events and commands cross to TypeScript in batches, as records in shared buffers: a header of
// 32-bit integers, then a payload padded to four bytes.
#pragma once

#include <nghttp2/nghttp2.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "block-cache.h"

struct Bytes {
  uint8_t* data;
  size_t size;
};

enum EventKind : int32_t { kMessage = 0, kEnd = 1, kEndWithoutMessage = 2 };

struct Event {
  int32_t stream;
  int32_t method;  // An index into the session's paths.
  EventKind kind;
  int32_t length;
};

struct Command {
  int32_t stream;
  int32_t status;  // The gRPC status that ends the stream, or -1 to leave it open.
  int32_t length;  // Of the message, or -1 for none. With a status above 0, of the error's text.
};

struct GrpcLimits {
  size_t messageBytes;
  // Per connection, for half-received messages and again for replies that flow control holds up.
  size_t bufferedBytes;
  uint32_t streams;
};

class GrpcSession {
 public:
  GrpcSession(std::vector<std::string> paths, GrpcLimits limits);
  ~GrpcSession();
  GrpcSession(const GrpcSession&) = delete;
  GrpcSession& operator=(const GrpcSession&) = delete;

  // Takes bytes from the socket. Returns the size of the events that it wrote.
  size_t Receive(const uint8_t* data, size_t size, Bytes events);
  // A command for a stream that has gone is dropped.
  void Apply(Bytes commands);
  // Returns the size of what it wrote for the socket. If that fills `output`, there may be more.
  size_t Send(Bytes output);
  // Asks the peer to open no more streams.
  void AnnounceShutdown();
  // Ends every stream, with an error unless it has had a reply, and then the connection.
  void Shutdown();
  bool Ended() const;

 private:
  struct Stream {
    int32_t id = 0;
    int32_t method = -1;
    int32_t status = -1;
    bool isGrpc = false;
    bool received = false;
    bool responding = false;
    bool deferred = false;
    size_t sent = 0;
    std::string partial;
    std::string unsent;
    std::string error;
    Stream* previous = nullptr;
    Stream* next = nullptr;
  };
  struct Callbacks;

  Stream* Find(int32_t id) const;
  void Open(int32_t id);
  void Close(Stream* stream);
  void OnData(Stream& stream, const uint8_t* data, size_t size);
  size_t EmitMessages(Stream& stream, const uint8_t* data, size_t size);
  void Emit(const Stream& stream, EventKind kind, const uint8_t* payload, size_t size);
  void Reply(Stream& stream, const uint8_t* message, size_t size);
  void Finish(Stream& stream, int32_t status, std::string_view error);
  void SubmitStatus(const Stream& stream);
  void Wake(Stream& stream);
  void Abort(uint32_t code);

  const std::vector<std::string> paths_;
  const GrpcLimits limits_;
  BlockCache blocks_;
  nghttp2_session* session_ = nullptr;
  Stream* open_ = nullptr;
  std::vector<Stream*> spare_;
  size_t partialBytes_ = 0;
  size_t unsentBytes_ = 0;
  bool failed_ = false;
  // The caller's buffer, for the length of one Receive or Send.
  Bytes target_{};
  size_t written_ = 0;
};
