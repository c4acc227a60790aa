// Moves bytes from one socket to another with splice(2), so that they never leave the kernel.
//
// A splicer is a thread and a pipe, and serves one pair of sockets at a time. It has its own copies
// of their descriptors, so the caller may close either at any time. At the end of the stream, a
// failed read or a lull it just stops: the caller reads on, and meets the cause itself.
#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { Reset(); }
  operator int() const { return fd_; }
  bool Reset(int fd = -1) {
    if (fd_ >= 0) close(fd_);
    fd_ = fd;
    return fd >= 0;
  }

 private:
  int fd_ = -1;
};

class Splicer {
 public:
  // The lull is also how long a cancelled splicer may keep its sockets open.
  explicit Splicer(int lullMs) : lullMs_(lullMs) {}

  // `onStop` is called on the splicer's thread with how many bytes it moved, or with -1 if it has
  // read some that it could not write.
  void Serve(std::function<void(int64_t)> onStop);
  // Only while it is idle.
  bool Start(int from, int to, uint64_t limit);
  void Cancel() { isCancelled_ = true; }
  void End();

 private:
  bool AwaitWork();
  bool OpenPipe();
  void ClosePipe();
  bool IsReady(int fd, short events) const;
  int64_t Run();
  bool Drain(size_t size);

  const int lullMs_;
  Descriptor from_, to_, pipeIn_, pipeOut_;
  uint64_t limit_ = 0;
  std::atomic<bool> isCancelled_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool hasWork_ = false, isOver_ = false;
  std::thread thread_;
};
