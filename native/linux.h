// What the linux-*.cc files share. They hold the Linux calls that the sandbox agent needs and Bun
// lacks, and src/agent/linux.ts has their types.
#pragma once

#include <napi.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

namespace linux_calls {

using Info = const Napi::CallbackInfo&;

[[noreturn]] inline void Fail(Napi::Env env, const char* call, int number) {
  auto error = Napi::Error::New(env, std::string(call) + ": " + strerror(number));
  error.Set("errno", Napi::Number::New(env, -number));
  throw error;
}

inline int Check(Info info, const char* call, long result) {
  if (result < 0) Fail(info.Env(), call, errno);
  return static_cast<int>(result);
}

inline int Int(Napi::Value value) { return value.As<Napi::Number>().Int32Value(); }
inline uint32_t Id(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }
inline std::string Text(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }

template <typename Read>
auto List(Napi::Value value, Read read) {
  auto array = value.As<Napi::Array>();
  std::vector<decltype(read(value))> items;
  for (uint32_t i = 0; i < array.Length(); i++) items.push_back(read(array.Get(i)));
  return items;
}

inline Napi::Value Pair(Napi::Env env, int first, int second) {
  auto pair = Napi::Array::New(env, 2);
  pair.Set(0u, first);
  pair.Set(1u, second);
  return pair;
}

template <typename Call>
void Add(Napi::Object calls, const char* name, Call call) {
  calls.Set(name, Napi::Function::New(calls.Env(), call));
}

}  // namespace linux_calls
