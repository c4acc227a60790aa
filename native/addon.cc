// The add-on's entry point. Each binding adds its exports here, and their types to
// src/lib/native.ts.
#include <napi.h>

void ExportCrc16(Napi::Env env, Napi::Object exports);
void ExportGrpcSession(Napi::Env env, Napi::Object exports);
void ExportSplicer(Napi::Env env, Napi::Object exports);
void ExportDescriptors(Napi::Object calls);
void ExportFiles(Napi::Object calls);
void ExportProcesses(Napi::Object calls);
void ExportSockets(Napi::Object calls);

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  ExportCrc16(env, exports);
  ExportGrpcSession(env, exports);
  ExportSplicer(env, exports);
  auto linuxCalls = Napi::Object::New(env);
  for (auto add : {ExportDescriptors, ExportFiles, ExportProcesses, ExportSockets}) add(linuxCalls);
  exports.Set("linux", linuxCalls);
  return exports;
}

NODE_API_MODULE(davit, Init)
