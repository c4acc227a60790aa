#include "grpc-session.h"

#include <algorithm>
#include <cstring>

namespace {

constexpr size_t kPrefixBytes = 5;
constexpr size_t kSpareStreams = 256;
constexpr size_t kSpareCapacity = 1024;
constexpr int32_t kWindowBytes = 1 << 24;

enum Status : int32_t {
  kOk = 0,
  kResourceExhausted = 8,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
};

size_t Padded(size_t size) { return (size + 3) & ~size_t{3}; }

std::string_view Text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

nghttp2_nv Header(std::string_view name, std::string_view value, uint8_t flags) {
  return {reinterpret_cast<uint8_t*>(const_cast<char*>(name.data())),
          reinterpret_cast<uint8_t*>(const_cast<char*>(value.data())), name.size(), value.size(),
          flags};
}

constexpr uint8_t kConstant = NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE;
const nghttp2_nv kResponseHeaders[] = {Header(":status", "200", kConstant),
                                       Header("content-type", "application/grpc", kConstant)};
const nghttp2_nv kOkTrailer = Header("grpc-status", "0", kConstant);

// Keeps a small allocation for the next stream, and gives a large one back.
void Empty(std::string& buffer) {
  if (buffer.capacity() > kSpareCapacity) std::string().swap(buffer);
  buffer.clear();
}

}  // namespace

struct GrpcSession::Callbacks {
  static GrpcSession& Of(void* self) { return *static_cast<GrpcSession*>(self); }

  static bool IsRequest(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static int BeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (IsRequest(frame)) Of(self).Open(frame->hd.stream_id);
    return 0;
  }

  static int OnHeader(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                      size_t nameSize, const uint8_t* value, size_t valueSize, uint8_t,
                      void* self) {
    const bool isPath = Text(name, nameSize) == ":path";
    if (!isPath && Text(name, nameSize) != "content-type") return 0;
    Stream* stream = IsRequest(frame) ? Of(self).Find(frame->hd.stream_id) : nullptr;
    if (!stream) return 0;
    if (isPath) {
      const auto& paths = Of(self).paths_;
      const auto found = std::find(paths.begin(), paths.end(), Text(value, valueSize));
      stream->method = found == paths.end() ? -1 : found - paths.begin();
    } else {
      stream->isGrpc = Text(value, valueSize).starts_with("application/grpc");
    }
    return 0;
  }

  static int OnFrame(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
    GrpcSession& session = Of(self);
    Stream* stream = session.Find(frame->hd.stream_id);
    if (!stream) return 0;
    if (!stream->isGrpc) session.Finish(*stream, kInternal, "content-type is not application/grpc");
    if (stream->method < 0) session.Finish(*stream, kUnimplemented, "unknown method");
    if (stream->status >= 0 || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) return 0;
    if (stream->partial.empty()) {
      session.Emit(*stream, stream->received ? kEnd : kEndWithoutMessage, nullptr, 0);
    } else {
      session.Finish(*stream, kInternal, "the stream ended inside a message");
    }
    return 0;
  }

  static int OnData(nghttp2_session*, uint8_t, int32_t id, const uint8_t* data, size_t size,
                    void* self) {
    Stream* stream = Of(self).Find(id);
    if (stream && stream->status < 0) Of(self).OnData(*stream, data, size);
    return 0;
  }

  static int OnClose(nghttp2_session*, int32_t id, uint32_t, void* self) {
    if (Stream* stream = Of(self).Find(id)) Of(self).Close(stream);
    return 0;
  }

  static ssize_t Write(nghttp2_session*, const uint8_t* data, size_t size, int, void* self) {
    GrpcSession& session = Of(self);
    size = std::min(size, session.target_.size - session.written_);
    if (size == 0) return NGHTTP2_ERR_WOULDBLOCK;
    std::memcpy(session.target_.data + session.written_, data, size);
    session.written_ += size;
    return size;
  }

  static ssize_t ReadReplies(nghttp2_session*, int32_t id, uint8_t* into, size_t room,
                             uint32_t* flags, nghttp2_data_source*, void* self) {
    GrpcSession& session = Of(self);
    Stream* stream = session.Find(id);
    if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const size_t size = stream->unsent.copy(reinterpret_cast<char*>(into), room, stream->sent);
    stream->sent += size;
    if (stream->sent < stream->unsent.size()) return size;
    session.unsentBytes_ -= stream->unsent.size();
    stream->sent = 0;
    Empty(stream->unsent);
    if (stream->status >= 0) {
      *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      session.SubmitStatus(*stream);
    } else if (size == 0) {
      stream->deferred = true;
      return NGHTTP2_ERR_DEFERRED;
    }
    return size;
  }
};

GrpcSession::GrpcSession(std::vector<std::string> paths, GrpcLimits limits)
    : paths_(std::move(paths)), limits_(limits) {
  nghttp2_session_callbacks* callbacks;
  nghttp2_option* options;
  if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options)) std::abort();
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::BeginHeaders);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::OnHeader);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::OnFrame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::OnData);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::OnClose);
  nghttp2_session_callbacks_set_send_callback(callbacks, Callbacks::Write);
  nghttp2_option_set_no_closed_streams(options, 1);
#ifdef HAVE_RESET_RATE_LIMIT
  // Envoy resets every stream, also after success.
  nghttp2_option_set_stream_reset_rate_limit(options, 1'000'000'000, 1'000'000'000);
#endif
  nghttp2_mem allocator = blocks_.Allocator();
  if (nghttp2_session_server_new3(&session_, callbacks, this, options, &allocator)) std::abort();
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_option_del(options);

  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits.streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowBytes},
  };
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings, std::size(settings));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kWindowBytes);
}

GrpcSession::~GrpcSession() {
  nghttp2_session_del(session_);
  while (open_) Close(open_);
  for (Stream* stream : spare_) delete stream;
}

size_t GrpcSession::Receive(const uint8_t* data, size_t size, Bytes events) {
  if (failed_) return 0;
  target_ = events;
  written_ = 0;
  if (nghttp2_session_mem_recv(session_, data, size) < 0) Abort(NGHTTP2_PROTOCOL_ERROR);
  return failed_ ? 0 : written_;
}

void GrpcSession::Apply(Bytes commands) {
  size_t at = 0;
  while (!failed_ && at + sizeof(Command) <= commands.size) {
    Command command;
    std::memcpy(&command, commands.data + at, sizeof command);
    at += sizeof command;
    const size_t size = std::max(command.length, 0);
    if (size > commands.size - at) return Abort(NGHTTP2_INTERNAL_ERROR);
    const uint8_t* payload = commands.data + at;
    at += Padded(size);
    Stream* stream = Find(command.stream);
    if (!stream || stream->status >= 0) continue;
    if (command.status > kOk) {
      Finish(*stream, command.status, Text(payload, size));
      continue;
    }
    if (command.length >= 0) Reply(*stream, payload, size);
    if (command.status == kOk) Finish(*stream, kOk, {});
  }
}

size_t GrpcSession::Send(Bytes output) {
  target_ = output;
  written_ = 0;
  if (nghttp2_session_send(session_) != 0) failed_ = true;
  return written_;
}

void GrpcSession::AnnounceShutdown() { nghttp2_submit_shutdown_notice(session_); }

void GrpcSession::Shutdown() {
  for (Stream* stream = open_; stream; stream = stream->next) {
    if (stream->responding) Finish(*stream, kOk, {});
    Finish(*stream, kUnavailable, "the server is shutting down");
  }
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), NGHTTP2_NO_ERROR,
                        nullptr, 0);
}

bool GrpcSession::Ended() const {
  return failed_ || !(nghttp2_session_want_read(session_) || nghttp2_session_want_write(session_));
}

GrpcSession::Stream* GrpcSession::Find(int32_t id) const {
  if (open_ && open_->id == id) return open_;
  return id > 0 ? static_cast<Stream*>(nghttp2_session_get_stream_user_data(session_, id))
                : nullptr;
}

void GrpcSession::Open(int32_t id) {
  if (spare_.empty()) spare_.push_back(new Stream);
  Stream* stream = spare_.back();
  spare_.pop_back();
  stream->id = id;
  stream->method = stream->status = -1;
  stream->isGrpc = stream->received = stream->responding = stream->deferred = false;
  stream->sent = 0;
  stream->previous = nullptr;
  stream->next = open_;
  if (open_) open_->previous = stream;
  open_ = stream;
  nghttp2_session_set_stream_user_data(session_, id, stream);
}

void GrpcSession::Close(Stream* stream) {
  (stream->previous ? stream->previous->next : open_) = stream->next;
  if (stream->next) stream->next->previous = stream->previous;
  partialBytes_ -= stream->partial.size();
  unsentBytes_ -= stream->unsent.size();
  if (spare_.size() >= kSpareStreams) return delete stream;
  Empty(stream->partial);
  Empty(stream->unsent);
  spare_.push_back(stream);
}

void GrpcSession::OnData(Stream& stream, const uint8_t* data, size_t size) {
  std::string& partial = stream.partial;
  partialBytes_ -= partial.size();
  if (partial.empty()) {
    const size_t used = EmitMessages(stream, data, size);
    if (used < size) partial.append(Text(data + used, size - used));
  } else {
    partial.append(Text(data, size));
    const auto* joined = reinterpret_cast<const uint8_t*>(partial.data());
    if (const size_t used = EmitMessages(stream, joined, partial.size())) {
      partial.erase(0, used);
      partial.shrink_to_fit();
    }
  }
  if (partialBytes_ + partial.size() > limits_.bufferedBytes) {
    Finish(stream, kResourceExhausted, "too many unfinished messages on this connection");
  }
  if (stream.status >= 0) Empty(partial);
  partialBytes_ += partial.size();
}

size_t GrpcSession::EmitMessages(Stream& stream, const uint8_t* data, size_t size) {
  size_t at = 0;
  while (size - at >= kPrefixBytes) {
    const uint8_t* prefix = data + at;
    const size_t length = size_t{prefix[1]} << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
    if (prefix[0] != 0) Finish(stream, kUnimplemented, "compressed messages are not supported");
    if (length > limits_.messageBytes) Finish(stream, kResourceExhausted, "message too large");
    if (stream.status >= 0 || length > size - at - kPrefixBytes) break;
    stream.received = true;
    Emit(stream, kMessage, prefix + kPrefixBytes, length);
    at += kPrefixBytes + length;
  }
  return at;
}

void GrpcSession::Emit(const Stream& stream, EventKind kind, const uint8_t* payload, size_t size) {
  if (sizeof(Event) + Padded(size) > target_.size - written_) {
    failed_ = true;
    return;
  }
  const Event event{stream.id, stream.method, kind, static_cast<int32_t>(size)};
  std::memcpy(target_.data + written_, &event, sizeof event);
  if (size > 0) std::memcpy(target_.data + written_ + sizeof event, payload, size);
  written_ += sizeof event + Padded(size);
}

void GrpcSession::Reply(Stream& stream, const uint8_t* message, size_t size) {
  if (unsentBytes_ + size > limits_.bufferedBytes) return Abort(NGHTTP2_ENHANCE_YOUR_CALM);
  const char prefix[kPrefixBytes] = {0, char(size >> 24), char(size >> 16), char(size >> 8),
                                     char(size)};
  stream.unsent.append(prefix, kPrefixBytes).append(Text(message, size));
  unsentBytes_ += kPrefixBytes + size;
  if (stream.responding) return Wake(stream);
  stream.responding = true;
  const nghttp2_data_provider replies{{}, Callbacks::ReadReplies};
  nghttp2_submit_response(session_, stream.id, kResponseHeaders, std::size(kResponseHeaders),
                          &replies);
}

// The first status given to a stream stands.
void GrpcSession::Finish(Stream& stream, int32_t status, std::string_view error) {
  if (stream.status >= 0) return;
  stream.status = status;
  if (status != kOk) stream.error = error;
  if (stream.responding) return Wake(stream);
  SubmitStatus(stream);
}

void GrpcSession::SubmitStatus(const Stream& stream) {
  if (stream.responding && stream.status == kOk) {
    nghttp2_submit_trailer(session_, stream.id, &kOkTrailer, 1);
    return;
  }
  const std::string status = std::to_string(stream.status);
  const nghttp2_nv headers[] = {kResponseHeaders[0], kResponseHeaders[1],
                                Header("grpc-status", status, NGHTTP2_NV_FLAG_NONE),
                                Header("grpc-message", stream.error, NGHTTP2_NV_FLAG_NONE)};
  if (stream.responding) {
    nghttp2_submit_trailer(session_, stream.id, headers + 2, 2);
  } else {
    nghttp2_submit_response(session_, stream.id, headers, stream.status == kOk ? 3 : 4, nullptr);
  }
}

void GrpcSession::Wake(Stream& stream) {
  if (!stream.deferred) return;
  stream.deferred = false;
  nghttp2_session_resume_data(session_, stream.id);
}

void GrpcSession::Abort(uint32_t code) {
  nghttp2_session_terminate_session(session_, code);
  failed_ = true;
}
