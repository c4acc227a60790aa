// Valkey's key slots: CRC16/XMODEM of each key's hash tag, a batch per call.
#include <napi.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace {

// kTables[n][b] is the CRC of byte b followed by n zeros, so eight bytes take one step.
constexpr auto kTables = [] {
  std::array<std::array<uint16_t, 256>, 8> tables{};
  for (int byte = 0; byte < 256; byte++) {
    uint16_t crc = byte << 8;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; bit++) crc = (crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

inline uint16_t Crc16(const uint8_t* at, const uint8_t* end) {
  const auto& t = kTables;
  uint16_t crc = 0;
  for (; end - at >= 8; at += 8) {
    crc = t[7][at[0] ^ (crc >> 8)] ^ t[6][at[1] ^ (crc & 0xff)] ^ t[5][at[2]] ^ t[4][at[3]] ^
          t[3][at[4]] ^ t[2][at[5]] ^ t[1][at[6]] ^ t[0][at[7]];
  }
  for (; at < end; at++) crc = (crc << 8) ^ t[0][*at ^ (crc >> 8)];
  return crc;
}

inline const uint8_t* Find(const uint8_t* at, const uint8_t* end, char byte) {
  const void* found = at < end ? memchr(at, byte, end - at) : nullptr;
  return found ? static_cast<const uint8_t*>(found) : end;
}

template <typename T>
Napi::TypedArrayOf<T> Argument(const Napi::CallbackInfo& info, size_t i, napi_typedarray_type type) {
  if (!info[i].IsTypedArray() || info[i].As<Napi::TypedArray>().TypedArrayType() != type) {
    throw Napi::TypeError::New(info.Env(), "keySlots takes a Uint8Array, a Uint32Array and a Uint16Array");
  }
  return info[i].As<Napi::TypedArrayOf<T>>();
}

void KeySlots(const Napi::CallbackInfo& info) {
  auto bytes = Argument<uint8_t>(info, 0, napi_uint8_array);
  auto endArray = Argument<uint32_t>(info, 1, napi_uint32_array);
  auto slotArray = Argument<uint16_t>(info, 2, napi_uint16_array);
  const size_t size = bytes.ElementLength(), count = endArray.ElementLength();
  if (slotArray.ElementLength() < count) throw Napi::RangeError::New(info.Env(), "too few slots");
  const uint8_t* data = bytes.Data();
  const uint32_t* ends = endArray.Data();
  uint16_t* slots = slotArray.Data();

  // One search for the next brace serves all the keys before it.
  const uint8_t* brace = Find(data, data + size, '{');
  size_t start = 0;
  for (size_t i = 0; i < count; i++) {
    const size_t stop = ends[i];
    if (stop < start || stop > size) throw Napi::RangeError::New(info.Env(), "a key is out of bounds");
    const uint8_t *from = data + start, *to = data + stop;
    if (brace < from) brace = Find(from, data + size, '{');
    if (brace < to) {
      const uint8_t* close = Find(brace + 1, to, '}');
      if (close < to && close > brace + 1) from = brace + 1, to = close;
    }
    slots[i] = Crc16(from, to) & 16383;
    start = stop + 1;
  }
}

}  // namespace

void ExportCrc16(Napi::Env env, Napi::Object exports) {
  exports.Set("keySlots", Napi::Function::New(env, KeySlots));
}
