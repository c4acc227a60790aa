// Extended attributes, times, FIFOs and holes: what an exact copy of a file takes.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "linux.h"

using namespace linux_calls;

namespace {

// Those that cannot be read are left out: a file system need not have attributes at all.
Napi::Value ReadAttributes(Info info) {
  constexpr size_t kKernelLimit = 65536;
  auto path = Text(info[0]);
  auto attributes = Napi::Object::New(info.Env());
  if (listxattr(path.c_str(), nullptr, 0) <= 0) return attributes;
  std::vector<char> names(kKernelLimit), value(kKernelLimit);
  ssize_t end = listxattr(path.c_str(), names.data(), names.size());
  for (ssize_t at = 0; at < end; at += strlen(&names[at]) + 1) {
    ssize_t size = getxattr(path.c_str(), &names[at], value.data(), value.size());
    if (size >= 0) attributes.Set(&names[at], Napi::String::New(info.Env(), value.data(), size));
  }
  return attributes;
}

void SetAttribute(Info info) {
  auto name = Text(info[1]), value = Text(info[2]);
  Check(info, "setxattr", fsetxattr(Int(info[0]), name.c_str(), value.data(), value.size(), 0));
}

void RemoveAttribute(Info info) {
  auto name = Text(info[1]);
  Check(info, "removexattr", fremovexattr(Int(info[0]), name.c_str()));
}

// Names and values of any bytes travel as Latin-1 text.
std::string Bytes(Napi::Value value) {
  size_t size = 0;
  NAPI_THROW_IF_FAILED(value.Env(), napi_get_value_string_latin1(value.Env(), value, nullptr, 0, &size), "");
  std::string bytes(size, '\0');
  napi_get_value_string_latin1(value.Env(), value, bytes.data(), size + 1, &size);
  return bytes;
}

Napi::Value Latin1(Napi::Env env, const char* bytes, size_t size) {
  napi_value text;
  NAPI_THROW_IF_FAILED(env, napi_create_string_latin1(env, bytes, size, &text), Napi::Value());
  return {env, text};
}

Napi::Value ListAttributes(Info info) {
  auto result = Napi::Array::New(info.Env());
  auto path = Bytes(info[0]);
  static char names[65536], value[65536];
  // With no size, the kernel allocates nothing, and most files have none.
  ssize_t end = llistxattr(path.c_str(), nullptr, 0);
  if (end == 0 || (end < 0 && errno == ENOTSUP)) return result;
  end = Check(info, "listxattr", llistxattr(path.c_str(), names, sizeof names));
  for (ssize_t at = 0; at < end; at += strlen(&names[at]) + 1) {
    int size = Check(info, "getxattr", lgetxattr(path.c_str(), &names[at], value, sizeof value));
    auto pair = Napi::Array::New(info.Env(), 2);
    pair.Set(0u, Latin1(info.Env(), &names[at], strlen(&names[at])));
    pair.Set(1u, Latin1(info.Env(), value, size));
    result.Set(result.Length(), pair);
  }
  return result;
}

void PutAttribute(Info info) {
  auto path = Bytes(info[0]), name = Bytes(info[1]);
  if (info[2].IsUndefined()) {
    Check(info, "removexattr", lremovexattr(path.c_str(), name.c_str()));
    return;
  }
  auto value = Bytes(info[2]);
  Check(info, "setxattr", lsetxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0));
}

int64_t Long(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }

void SetTimes(Info info) {
  auto accessed = List(info[1], Long), modified = List(info[2], Long);
  if (accessed.size() != 2 || modified.size() != 2) Fail(info.Env(), "utimensat", EINVAL);
  timespec times[] = {{accessed[0], accessed[1]}, {modified[0], modified[1]}};
  Check(info, "utimensat", utimensat(AT_FDCWD, Bytes(info[0]).c_str(), times, AT_SYMLINK_NOFOLLOW));
}

void MakeFifo(Info info) { Check(info, "mkfifo", mkfifo(Bytes(info[0]).c_str(), 0600)); }

Napi::Value NextData(Info info) {
  off_t start = lseek(Int(info[0]), Long(info[1]), SEEK_DATA);
  if (start < 0 && errno == ENXIO) return info.Env().Undefined();
  off_t end = start < 0 ? start : lseek(Int(info[0]), start, SEEK_HOLE);
  if (end < 0) Fail(info.Env(), "lseek", errno);
  auto range = Napi::Array::New(info.Env(), 2);
  range.Set(0u, static_cast<double>(start));
  range.Set(1u, static_cast<double>(end));
  return range;
}

}  // namespace

void ExportFiles(Napi::Object calls) {
  Add(calls, "readAttributes", ReadAttributes);
  Add(calls, "setAttribute", SetAttribute);
  Add(calls, "removeAttribute", RemoveAttribute);
  Add(calls, "listAttributes", ListAttributes);
  Add(calls, "putAttribute", PutAttribute);
  Add(calls, "setTimes", SetTimes);
  Add(calls, "makeFifo", MakeFifo);
  Add(calls, "nextData", NextData);
}
