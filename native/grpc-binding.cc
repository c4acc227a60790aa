// GrpcSession as a JavaScript class.
#include <napi.h>

#include <memory>

#include "grpc-session.h"

namespace {

// Holds a Uint8Array alive, so that its address is looked up once.
struct SharedBuffer {
  Napi::Reference<Napi::Uint8Array> reference;
  Bytes bytes{};

  explicit SharedBuffer(Napi::Value value) {
    auto array = value.As<Napi::Uint8Array>();
    // The engine may move a small array's bytes until its ArrayBuffer has been asked for.
    auto* start = static_cast<uint8_t*>(array.ArrayBuffer().Data());
    bytes = {start + array.ByteOffset(), array.ByteLength()};
    reference = Napi::Persistent(array);
  }
};

uint32_t Uint32(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }

class Binding : public Napi::ObjectWrap<Binding> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(env, "GrpcSession",
                       {
                           InstanceMethod<&Binding::Receive>("receive"),
                           InstanceMethod<&Binding::Send>("send"),
                           InstanceMethod<&Binding::AnnounceShutdown>("announceShutdown"),
                           InstanceMethod<&Binding::Shutdown>("shutdown"),
                           InstanceMethod<&Binding::Close>("close"),
                       });
  }

  explicit Binding(const Napi::CallbackInfo& info)
      : ObjectWrap(info),
        events_(Option(info, "events")),
        commands_(Option(info, "commands")),
        output_(Option(info, "output")) {
    const auto list = Option(info, "paths").As<Napi::Array>();
    std::vector<std::string> paths;
    for (uint32_t i = 0; i < list.Length(); i++) paths.push_back(list.Get(i).As<Napi::String>());
    const GrpcLimits limits{Uint32(Option(info, "maxMessageBytes")),
                            Uint32(Option(info, "maxBufferedBytes")),
                            Uint32(Option(info, "maxStreams"))};
    session_ = std::make_unique<GrpcSession>(std::move(paths), limits);
  }

 private:
  static Napi::Value Option(const Napi::CallbackInfo& info, const char* name) {
    return info[0].As<Napi::Object>().Get(name);
  }

  GrpcSession& Session(Napi::Env env) {
    if (!session_) throw Napi::Error::New(env, "the gRPC session is closed");
    return *session_;
  }

  Napi::Value Receive(const Napi::CallbackInfo& info) {
    void* data;
    size_t size;
    if (napi_get_buffer_info(info.Env(), info[0], &data, &size) != napi_ok) {
      throw Napi::TypeError::New(info.Env(), "receive takes a Buffer");
    }
    const auto* bytes = static_cast<const uint8_t*>(data);
    return Napi::Number::New(info.Env(), Session(info.Env()).Receive(bytes, size, events_.bytes));
  }

  Napi::Value Send(const Napi::CallbackInfo& info) {
    GrpcSession& session = Session(info.Env());
    const size_t size = Uint32(info[0]);
    if (size > commands_.bytes.size) throw Napi::RangeError::New(info.Env(), "too many commands");
    session.Apply({commands_.bytes.data, size});
    const Bytes room{output_.bytes.data, info[1].As<Napi::Boolean>() ? output_.bytes.size : 0};
    const auto written = static_cast<int32_t>(session.Send(room));
    return Napi::Number::New(info.Env(), session.Ended() ? ~written : written);
  }

  void AnnounceShutdown(const Napi::CallbackInfo& info) { Session(info.Env()).AnnounceShutdown(); }
  void Shutdown(const Napi::CallbackInfo& info) { Session(info.Env()).Shutdown(); }
  void Close(const Napi::CallbackInfo&) { session_.reset(); }

  SharedBuffer events_, commands_, output_;
  std::unique_ptr<GrpcSession> session_;
};

}  // namespace

void ExportGrpcSession(Napi::Env env, Napi::Object exports) {
  exports.Set("GrpcSession", Binding::Define(env));
}
