// Splicer, as JavaScript sees it. src/lib/native.ts has the types.
#include <napi.h>

#include <memory>
#include <system_error>

#include "splicer.h"

namespace {

constexpr int kLullMs = 100;

using Info = const Napi::CallbackInfo&;

Napi::Value OpenSplicer(Info info) {
  const Napi::Env env = info.Env();
  const auto splicer = std::make_shared<Splicer>(kLullMs);
  // The finalizer runs when the JavaScript thread ends.
  auto onStop = Napi::ThreadSafeFunction::New(env, info[0].As<Napi::Function>(), "splicer", 0, 1,
                                              [splicer](Napi::Env) { splicer->End(); });
  onStop.Unref(env);
  try {
    splicer->Serve([onStop](int64_t moved) {
      onStop.NonBlockingCall([moved](Napi::Env env, Napi::Function callback) {
        callback.Call({Napi::Number::New(env, moved)});
      });
    });
  } catch (const std::system_error&) {
    onStop.Release();
    return env.Undefined();
  }
  auto result = Napi::Object::New(env);
  result["start"] = Napi::Function::New(env, [splicer](Info call) {
    const auto number = [&](int at) { return call[at].As<Napi::Number>().Int64Value(); };
    return Napi::Boolean::New(call.Env(), splicer->Start(number(0), number(1), number(2)));
  });
  result["cancel"] = Napi::Function::New(env, [splicer](Info) { splicer->Cancel(); });
  return result;
}

}  // namespace

void ExportSplicer(Napi::Env env, Napi::Object exports) {
  exports.Set("openSplicer", Napi::Function::New(env, OpenSplicer));
}
