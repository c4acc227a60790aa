// The add-on's entry point. Each binding adds its exports here, and their types to
// src/lib/native.ts.
#include <napi.h>

void ExportCrc16(Napi::Env env, Napi::Object exports);
void ExportGrpcSession(Napi::Env env, Napi::Object exports);
void ExportLinux(Napi::Env env, Napi::Object exports);
void ExportSplicer(Napi::Env env, Napi::Object exports);

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  ExportCrc16(env, exports);
  ExportGrpcSession(env, exports);
  ExportLinux(env, exports);
  ExportSplicer(env, exports);
  return exports;
}

NODE_API_MODULE(davit, Init)
