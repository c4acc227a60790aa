// An allocator for one nghttp2 session. Each stream takes and frees the same few small blocks, in
// batches too large for malloc's own fast lists.
#pragma once

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

class BlockCache {
 public:
  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;

  ~BlockCache() {
    for (Block* block : free_) {
      while (block) std::free(std::exchange(block, block->next));
    }
  }

  nghttp2_mem Allocator() {
    return {
        this,
        [](size_t size, void* self) { return Of(self).Take(size); },
        [](void* data, void* self) { Of(self).Give(data); },
        [](size_t count, size_t size, void* self) -> void* {
          if (__builtin_mul_overflow(count, size, &size)) return nullptr;
          void* data = Of(self).Take(size);
          return data ? std::memset(data, 0, size) : nullptr;
        },
        [](void* old, size_t size, void* self) {
          void* data = Of(self).Take(size);
          if (!data || !old) return data;
          std::memcpy(data, old, std::min(size, BlockOf(old)->steps * kStep));
          Of(self).Give(old);
          return data;
        },
    };
  }

 private:
  struct alignas(std::max_align_t) Block {
    Block* next;
    size_t steps;
  };

  static constexpr size_t kStep = 32;
  static constexpr size_t kSizes = 16;
#ifdef __SANITIZE_ADDRESS__
  // A cached block would hide a use after free.
  static constexpr size_t kMaxCachedBytes = 0;
#else
  static constexpr size_t kMaxCachedBytes = 128 << 10;
#endif

  static BlockCache& Of(void* self) { return *static_cast<BlockCache*>(self); }
  static Block* BlockOf(void* data) { return static_cast<Block*>(data) - 1; }

  void* Take(size_t size) {
    const size_t steps = size / kStep + 1;
    if (steps < kSizes && free_[steps]) {
      cachedBytes_ -= steps * kStep;
      return std::exchange(free_[steps], free_[steps]->next) + 1;
    }
    if (size > PTRDIFF_MAX) return nullptr;
    auto* block = static_cast<Block*>(std::malloc(sizeof(Block) + steps * kStep));
    if (!block) return nullptr;
    block->steps = steps;
    return block + 1;
  }

  void Give(void* data) {
    if (!data) return;
    Block* block = BlockOf(data);
    if (block->steps >= kSizes || cachedBytes_ >= kMaxCachedBytes) return std::free(block);
    cachedBytes_ += block->steps * kStep;
    block->next = std::exchange(free_[block->steps], block);
  }

  Block* free_[kSizes] = {};
  size_t cachedBytes_ = 0;
};
