// Moves bytes from one socket to another with splice(2), so that they never leave the kernel.
//
// A splicer is a thread and a pipe, and serves one pair of sockets at a time. It has its own copies
// of their descriptors, so the caller may close either at any time. At the end of the stream, a
// failed read or a lull it just stops: the caller reads on, and meets the cause itself.
#include <fcntl.h>
#include <napi.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace {

constexpr int kPipeBytes = 256 << 10;
constexpr uint64_t kStepBytes = 1 << 20;
// Also how long a cancelled splicer may keep its sockets open.
constexpr int kLullMs = 100;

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

bool IsReady(int fd, short events) {
  pollfd wanted{fd, events, 0};
  return poll(&wanted, 1, kLullMs) > 0;
}

// Bun reads even a paused socket once it has failed, so what we read from then on may follow a gap.
bool HasFailed(int fd) {
  pollfd state{fd, 0, 0};
  return poll(&state, 1, 0) != 0;
}

ssize_t Splice(int from, int to, uint64_t size) {
  return splice(from, nullptr, to, nullptr, size, SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
}

class Splicer {
 public:
  std::atomic<bool> isCancelled = false;

  // Only while it is idle.
  bool Start(int from, int to, uint64_t limit) {
    if (!OpenPipe() || !from_.Reset(fcntl(from, F_DUPFD_CLOEXEC, 0))) return false;
    if (!to_.Reset(fcntl(to, F_DUPFD_CLOEXEC, 0))) return from_.Reset();
    limit_ = limit;
    isCancelled = false;
    {
      const std::lock_guard lock(mutex_);
      hasWork_ = true;
    }
    wake_.notify_one();
    return true;
  }

  void Serve(Napi::ThreadSafeFunction onStop) {
    thread_ = std::thread([this, onStop] {
      pthread_setname_np(pthread_self(), "splicer");
      while (AwaitWork()) {
        onStop.NonBlockingCall([moved = Run()](Napi::Env env, Napi::Function callback) {
          callback.Call({Napi::Number::New(env, moved)});
        });
      }
    });
  }

  void End() {
    {
      const std::lock_guard lock(mutex_);
      isOver_ = isCancelled = true;
    }
    wake_.notify_one();
    if (thread_.joinable()) thread_.join();
  }

 private:
  bool AwaitWork() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return hasWork_ || isOver_; });
    hasWork_ = false;
    return !isOver_;
  }

  bool OpenPipe() {
    int ends[2];
    if (pipeIn_ >= 0) return true;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
    pipeOut_.Reset(ends[0]);
    pipeIn_.Reset(ends[1]);
    if (fcntl(pipeIn_, F_SETPIPE_SZ, kPipeBytes) < 0) ClosePipe();
    return pipeIn_ >= 0;
  }

  void ClosePipe() {
    pipeIn_.Reset();
    pipeOut_.Reset();
  }

  // Returns how many bytes it moved, or -1 if it has read some that it could not write.
  int64_t Run() {
    int64_t moved = 0;
    while (moved >= 0 && uint64_t(moved) < limit_ && IsReady(from_, POLLIN) && !isCancelled) {
      const ssize_t size = Splice(from_, pipeIn_, std::min(limit_ - moved, kStepBytes));
      if (size <= 0) break;
      moved = !HasFailed(from_) && Drain(size) ? moved + size : -1;
    }
    // What is left in the pipe must not reach the next connection.
    if (moved < 0) ClosePipe();
    from_.Reset();
    to_.Reset();
    return moved;
  }

  bool Drain(size_t size) {
    while (size > 0 && !isCancelled) {
      const ssize_t written = Splice(pipeOut_, to_, size);
      if (written > 0) size -= written;
      else if (written < 0 && errno == EAGAIN) IsReady(to_, POLLOUT);
      else break;
    }
    return size == 0;
  }

  Descriptor from_, to_, pipeIn_, pipeOut_;
  uint64_t limit_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool hasWork_ = false, isOver_ = false;
  std::thread thread_;
};

using Info = const Napi::CallbackInfo&;

Napi::Value OpenSplicer(Info info) {
  const Napi::Env env = info.Env();
  const auto splicer = std::make_shared<Splicer>();
  // The finalizer runs when the JavaScript thread ends.
  auto onStop = Napi::ThreadSafeFunction::New(env, info[0].As<Napi::Function>(), "splicer", 0, 1,
                                              [splicer](Napi::Env) { splicer->End(); });
  onStop.Unref(env);
  try {
    splicer->Serve(onStop);
  } catch (const std::system_error&) {
    onStop.Release();
    return env.Undefined();
  }
  auto result = Napi::Object::New(env);
  result["start"] = Napi::Function::New(env, [splicer](Info call) {
    const auto number = [&](int at) { return call[at].As<Napi::Number>().Int64Value(); };
    return Napi::Boolean::New(call.Env(), splicer->Start(number(0), number(1), number(2)));
  });
  result["cancel"] = Napi::Function::New(env, [splicer](Info) { splicer->isCancelled = true; });
  return result;
}

}  // namespace

void ExportSplicer(Napi::Env env, Napi::Object exports) {
  exports.Set("openSplicer", Napi::Function::New(env, OpenSplicer));
}
